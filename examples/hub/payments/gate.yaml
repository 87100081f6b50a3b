# The gate on any version of the accounts. What passes over the wire is its coverage of them.
name: gate
timeout: 30s
vars: {gate: 8102, accounts: 8103, wire: 9103, contract: ../../bank/wsdl/accounts.wsdl}

components:
  gate: {wsdl: ../../bank/wsdl/gate.wsdl, endpoint: "http://127.0.0.1:${gate}/"}
  accounts:
    wsdl: "${contract}"
    endpoint: "http://127.0.0.1:${accounts}/"
    state: {set: setState, get: getState, reset: resetState}

wires:
  - {from: gate, to: accounts, listen: "127.0.0.1:${wire}"}

scenarios:
  balance:
    given: &funded
      accounts: {account: "24730012", balance: "100.00"}
    steps:
      - call: gate.getBalance
        request: {account: "24730012"}
        calls: [call: accounts.getBalance]
        response: {balance: "100.00"}

  withdraw:
    given: *funded
    steps:
      - call: gate.withdrawMoney
        request: {account: "24730012", amount: "30.00"}
        calls: [call: accounts.debit]
        response: {status: OK, balance: "70.00"}
