# The bank of soapstone.yaml, with state machines in place of written scenarios:
#   soapstone generate machines.yaml
name: bank-machines
timeout: 5s

vars:
  atm: 127.0.0.1:8101
  gate: 127.0.0.1:8102
  accounts: 127.0.0.1:8103
  toGate: 127.0.0.1:9102
  toAccounts: 127.0.0.1:9103
  toSwift: 127.0.0.1:9104

components:
  atm: {wsdl: wsdl/atm.wsdl, endpoint: "http://${atm}/", machine: machines/atm.scxml}
  gate: {wsdl: wsdl/gate.wsdl, endpoint: "http://${gate}/", machine: machines/gate.scxml}
  accounts:
    wsdl: wsdl/accounts.wsdl
    endpoint: "http://${accounts}/"
    state: {set: setState, get: getState, reset: resetState}
    machine: machines/accounts.scxml
  swift: {wsdl: wsdl/swift.wsdl, virtual: true}

wires:   # each caller is configured to reach its provider at `listen`
  - {from: atm, to: gate, listen: "${toGate}"}
  - {from: gate, to: accounts, listen: "${toAccounts}"}
  - {from: gate, to: swift, listen: "${toSwift}"}

include: generated/*.yaml
