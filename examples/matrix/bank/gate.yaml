# What every gate must do, on any accounts. Each contract comes from the version that is running.
name: gate
timeout: 30s

vars: {gate: "127.0.0.1:8102", accounts: "127.0.0.1:8103", swift: "127.0.0.1:9104"}

components:
  gate: {wsdl: "http://${gate}/?wsdl", endpoint: "http://${gate}/"}
  accounts:
    wsdl: "http://${accounts}/?wsdl"
    endpoint: "http://${accounts}/"
    state: {set: setState, get: getState, reset: resetState}
  swift: {wsdl: ../../bank/wsdl/swift.wsdl, virtual: true}

wires:
  - {from: gate, to: accounts}
  - {from: gate, to: swift, listen: "${swift}"}

scenarios:
  withdraw:
    given: &funded
      accounts: {account: "24730012", balance: "100.00"}
    steps:
      - call: gate.withdrawMoney
        request: {account: "24730012", amount: "30.00"}
        response: {status: OK, balance: "70.00"}

  wire:
    given: *funded
    steps:
      - call: gate.wireMoney
        request: {account: "24730012", iban: DE00TEST7315776877, amount: "30.00"}
        calls:
          - call: accounts.debit
          - call: swift.transfer
            request: {amount: "30.00"}
            response: {accepted: true}
        response: {status: OK, balance: "70.00"}
