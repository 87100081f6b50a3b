# The contracts come from the running services. The check sets the ports.
name: insurer
components:
  quotes: {wsdl: "http://127.0.0.1:${quotes}/?wsdl", endpoint: "http://127.0.0.1:${quotes}/"}
  rating: {wsdl: "http://127.0.0.1:${rating}/?wsdl", endpoint: "http://127.0.0.1:${rating}/"}
  claims:
    wsdl: "http://127.0.0.1:${claims}/?wsdl"
    endpoint: "http://127.0.0.1:${claims}/"
    state: {set: setClaims, get: lookups, reset: reset}
wires:
  - {from: quotes, to: rating, listen: "${toRating}"}
  - {from: rating, to: claims, listen: "${toClaims}"}
scenarios:
  quote:
    samples:
      - {customer: C1, first: 100, second: 250.50, cover: 10000, premium: 120}
      - {customer: Zoë & <Co>, first: 0.01, second: 7, cover: 500.50, premium: 6.006}
      - {customer: C3, first: 9000, second: 12, cover: 20000, premium: 240}
      - {customer: C4, first: 1, second: 2, cover: 1000000, premium: 12000}
    given:
      claims: {customer: "${customer}", amounts: {decimal: ["${first}", "${second}"]}}
    steps:
      - call: quotes.quote
        request: {customer: "${customer}", cover: "${cover}"}
        calls:
          - call: rating.factor
            request: {customer: "${customer}"}
            calls:
              - call: claims.history
                request: {customer: "${customer}"}
                response:
                  historyResult: {count: 2, amounts: {decimal: ["${first}", "${second}"]}}
                state:
                  request: {customer: "${customer}"}
                  response: {lookupsResult: 1}
            response: {factorResult: 1.20}
        response: {quoteResult: "${premium}"}
  too-high:
    steps:
      - call: quotes.quote
        request: {customer: C1, cover: 1000001}
        calls: []
        fault: {code: Client.TooHigh, reason: the cover is too high}
