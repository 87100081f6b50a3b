# The statements team prints balances, and debits nothing.
team: statements

components:
  printer:
    needs: [accounts]
    share: [ledger]
    suite:
      project: printer.yaml
      vars: {accounts: "${SOAPSTONE_ACCOUNTS_PORT}", contract: "${SOAPSTONE_ACCOUNTS_CONTRACT}"}

providers:
  accounts:
    restore: true
    build: sh ../../matrix/bank/install.sh
    start: accounts --service "accounts=$SOAPSTONE_PORT"
    suite:
      project: ../ledger/accounts.yaml
      vars: {accounts: "${SOAPSTONE_ACCOUNTS_PORT}", contract: "${SOAPSTONE_ACCOUNTS_CONTRACT}"}
