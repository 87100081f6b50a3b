# The example bank in several versions of its services. Accounts 2.0 renames a field of its answer
# to `debit`, which gate 1.0 still looks for.
#
#   soapstone matrix run examples/matrix/bank --workers 2
name: bank
timeout: 2m
inputs: [install.sh]

components:
  accounts:
    versions: ["1.0", "1.1", "2.0"]
    build: sh install.sh
    start: accounts --service "accounts=$SOAPSTONE_PORT"

  gate:
    versions: ["1.0", "2.0"]
    needs: [accounts]
    build: sh install.sh
    ports: [swift]   # the suite plays the SWIFT network there
    start: >-
      gate --service "gate=$SOAPSTONE_PORT"
      --provider "accounts=127.0.0.1:$SOAPSTONE_ACCOUNTS_PORT"
      --provider "swift=127.0.0.1:$SOAPSTONE_PORT_SWIFT"
    suite:
      project: gate.yaml
      vars:
        gate: "127.0.0.1:${SOAPSTONE_GATE_PORT}"
        accounts: "127.0.0.1:${SOAPSTONE_ACCOUNTS_PORT}"
        swift: "127.0.0.1:${SOAPSTONE_PORT_SWIFT}"

  atm:
    versions: ["1.0", "1.1"]
    needs: [gate]
    build: sh install.sh
    start: atm --service "atm=$SOAPSTONE_PORT" --provider "gate=127.0.0.1:$SOAPSTONE_GATE_PORT"
    suite:
      project: atm.yaml
      vars:
        atm: "127.0.0.1:${SOAPSTONE_ATM_PORT}"
        accounts: "127.0.0.1:${SOAPSTONE_ACCOUNTS_PORT}"

prefer: [atm, gate, accounts]
