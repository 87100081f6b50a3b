# What every version of the accounts must do. The hub gives the contract of the one under test.
name: accounts
timeout: 30s
vars: {accounts: 8103, contract: ../../bank/wsdl/accounts.wsdl}

components:
  accounts:
    wsdl: "${contract}"
    endpoint: "http://127.0.0.1:${accounts}/"
    state: {set: setState, get: getState, reset: resetState}

scenarios:
  debit-and-credit:
    given:
      accounts: {account: "24730012", balance: "100.00"}
    steps:
      - call: accounts.debit
        request: {account: "24730012", amount: "30.00"}
        response: {balance: "70.00"}
      - call: accounts.credit
        request: {account: "24730012", amount: "5.00"}
        response: {balance: "75.00"}
