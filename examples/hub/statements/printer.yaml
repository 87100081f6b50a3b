# What the printer asks of the accounts.
name: printer
timeout: 30s
vars: {accounts: 8103, contract: ../../bank/wsdl/accounts.wsdl}

components:
  accounts:
    wsdl: "${contract}"
    endpoint: "http://127.0.0.1:${accounts}/"
    state: {set: setState, get: getState, reset: resetState}

scenarios:
  statement:
    given:
      accounts: {account: "24730012", balance: "100.00"}
    steps:
      - call: accounts.getBalance
        request: {account: "24730012"}
        response: {balance: "100.00"}
