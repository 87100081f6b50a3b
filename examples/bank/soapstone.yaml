# An interbank network. The ATM calls its bank's gate, which calls the accounts
# and the SWIFT network. SWIFT is virtual: Soapstone plays it.
name: bank
timeout: 5s

vars:
  atm: 127.0.0.1:8101
  gate: 127.0.0.1:8102
  accounts: 127.0.0.1:8103
  toGate: 127.0.0.1:9102
  toAccounts: 127.0.0.1:9103
  toSwift: 127.0.0.1:9104

environments:
  compose:   # see docker-compose.yml
    {atm: "bank:8101", gate: "bank:8102", accounts: "bank:8103",
     toGate: "0.0.0.0:9102", toAccounts: "0.0.0.0:9103", toSwift: "0.0.0.0:9104"}

components:
  atm: {wsdl: wsdl/atm.wsdl, endpoint: "http://${atm}/"}
  gate: {wsdl: wsdl/gate.wsdl, endpoint: "http://${gate}/"}
  accounts:
    wsdl: wsdl/accounts.wsdl
    endpoint: "http://${accounts}/"
    state: {set: setState, get: getState, reset: resetState}
  swift: {wsdl: wsdl/swift.wsdl, virtual: true}

wires:   # each caller is configured to reach its provider at `listen`
  - {from: atm, to: gate, listen: "${toGate}"}
  - {from: gate, to: accounts, listen: "${toAccounts}"}
  - {from: gate, to: swift, listen: "${toSwift}"}

scenarios:
  balance:
    samples: samples/balances.csv
    given: &funded
      accounts: {account: "${account}", balance: "${balance}"}
    steps:
      - call: atm.balance
        request: &account {account: "${account}"}
        calls:
          - call: gate.getBalance
            request: *account
            calls:
              - call: accounts.getBalance
                request: *account
                response: {balance: "${balance}"}
            response: {balance: "${balance}"}
        response: {balance: "${balance}"}

  withdraw-ok:
    samples: samples/withdrawals.csv
    given: *funded
    steps:
      - call: atm.withdraw
        request: &sum {account: "${account}", amount: "${amount}"}
        calls:
          - call: gate.withdrawMoney
            request: *sum
            calls:
              - &debit
                call: accounts.debit
                request: *sum
                response: {ok: true, balance: "${left}"}
                state:
                  request: *account
                  response: {balance: "${left}"}
            response: {status: OK, balance: "${left}"}
        response: {status: OK, balance: "${left}"}

  over-threshold:
    samples: samples/over-threshold.csv
    given: *funded
    steps:
      - call: atm.withdraw
        request: *sum
        calls: []   # the ATM refuses on its own
        fault: {name: overLimit, code: Client, detail: {limit: 500}}

  over-balance:
    samples: samples/over-balance.csv
    given: *funded
    steps:
      - call: atm.withdraw
        request: *sum
        calls:
          - call: gate.withdrawMoney
            request: *sum
            calls:
              - call: accounts.debit
                request: *sum
                response: {ok: false, balance: "${balance}"}
                state: &untouched
                  request: *account
                  response: {balance: "${balance}"}
            response: {status: NO_FUNDS, balance: "${balance}"}
        response: {status: NO_FUNDS, balance: "${balance}"}

  wire-ok:
    samples: samples/wires.csv
    given: *funded
    steps:
      - call: atm.wire
        request: &order {account: "${account}", iban: "${iban}", amount: "${amount}"}
        calls:
          - call: gate.wireMoney
            request: *order
            calls:
              - *debit
              - call: swift.transfer
                request: {iban: "${iban}", amount: "${amount}"}
                response: {accepted: true}
            response: {status: OK, balance: "${left}"}
        response: {status: OK, balance: "${left}"}

  wire-failed:
    samples: samples/failed-wires.csv
    given: *funded
    steps:
      - call: atm.wire
        request: *order
        calls:
          - call: gate.wireMoney
            request: *order
            calls:
              - *debit
              - call: swift.transfer
                request: {iban: "${iban}", amount: "${amount}"}
                response: {accepted: false}
              - call: accounts.credit   # the compensation
                request: *sum
                response: {balance: "${balance}"}
                state: *untouched
            response: {status: REJECTED, balance: "${balance}"}
        response: {status: REJECTED, balance: "${balance}"}
