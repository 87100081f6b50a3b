# The payments team owns the gate, which reads and debits accounts.
team: payments

components:
  gate:
    needs: [accounts]
    share: [ledger]
    contract: ../../bank/wsdl/gate.wsdl
    build: sh ../../matrix/bank/install.sh
    ports: [wire]   # the suite listens between the gate and the accounts
    start: gate --service "gate=$SOAPSTONE_PORT" --provider "accounts=127.0.0.1:$SOAPSTONE_PORT_WIRE"
    suite:
      project: gate.yaml
      vars:
        gate: "${SOAPSTONE_GATE_PORT}"
        wire: "${SOAPSTONE_PORT_WIRE}"
        accounts: "${SOAPSTONE_ACCOUNTS_PORT}"
        contract: "${SOAPSTONE_ACCOUNTS_CONTRACT}"

providers:
  accounts:   # it has a suite here, so this team may be asked to test it for all
    restore: true
    build: sh ../../matrix/bank/install.sh
    start: accounts --service "accounts=$SOAPSTONE_PORT"
    suite:
      project: ../ledger/accounts.yaml
      vars: {accounts: "${SOAPSTONE_ACCOUNTS_PORT}", contract: "${SOAPSTONE_ACCOUNTS_CONTRACT}"}
