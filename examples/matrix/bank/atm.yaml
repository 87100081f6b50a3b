# What every ATM must do, on any gate. Each contract comes from the version that is running.
name: atm
timeout: 30s

vars: {atm: "127.0.0.1:8101", accounts: "127.0.0.1:8103"}

components:
  atm: {wsdl: "http://${atm}/?wsdl", endpoint: "http://${atm}/"}
  accounts:
    wsdl: "http://${accounts}/?wsdl"
    endpoint: "http://${accounts}/"
    state: {set: setState, get: getState, reset: resetState}

scenarios:
  withdraw:
    given:
      accounts: {account: "24730012", balance: "100.00"}
    steps:
      - call: atm.withdraw
        request: {account: "24730012", amount: "30.00"}
        response: {status: OK, balance: "70.00"}
      - call: accounts.getBalance
        request: {account: "24730012"}
        response: {balance: "70.00"}
