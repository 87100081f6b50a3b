components:
  front:
    wsdl: ../../fixtures/library.wsdl
    endpoint: "http://127.0.0.1:${port}/front?port=${wire}&soap=${soap}"
  library: {wsdl: ../../fixtures/library.wsdl, virtual: true, soap: "${soap}"}
wires:
  - {from: front, to: library, listen: "127.0.0.1:${wire}"}
scenarios:
  answer:
    steps:
      - call: front.find
        request: {titles: [a, b]}
        calls:
          - call: library.find
            request: {titles: [a, b]}
            response:
              books:
                - {title: a, price: 1, author: {name: <A>}, tags: [x, y]}
                - {title: b, price: 2, author: null, tags: []}
        response: {books: [{title: b, author: null, tags: []}, {author: {name: <A>}, tags: [x, y]}]}
  references:
    steps:
      - call: front.buy
        request: {books: [{title: a, price: 1, author: {name: A}}], options: {discount: 1}}
        calls:
          - call: library.buy
            request: {books: [{title: a}, {title: a, author: {name: A}}], options: {discount: 1}}
            response: {total: 7}
        response: {total: 7}
