//! The bank's gate. It debits the account, sends a wire on, and refunds one that is rejected.

use crate::atm::LIMIT;
use crate::faults::{Bug, LARGE, Planted, UNLUCKY, is_savings, is_swiss};
use crate::releases::Releases;
use crate::soap::{Fields, Message, Peer, Refusal, money};

pub(crate) struct Gate {
    pub(crate) planted: Planted,
    pub(crate) releases: Releases,
    pub(crate) accounts: Peer,
    pub(crate) swift: Peer,
}

impl Gate {
    pub(crate) async fn serve(&self, request: &Message) -> Result<Fields, Refusal> {
        let account = request.text("account")?;
        let (status, balance) = match &*request.operation {
            "getBalance" => return Ok(vec![("balance", money(self.balance(account).await?))]),
            "withdrawMoney" => self.withdraw(account, request.cents("amount")?).await?,
            "wireMoney" => {
                self.wire(account, request.text("iban")?, request.cents("amount")?).await?
            }
            _ => return Err(request.unknown()),
        };
        Ok(vec![("status", status.to_owned()), ("balance", money(balance))])
    }

    async fn balance(&self, account: &str) -> Result<i64, Refusal> {
        self.accounts
            .call("getBalance", &vec![("account", account.to_owned())])
            .await?
            .cents("balance")
    }

    async fn book(&self, operation: &str, account: &str, amount: i64) -> Result<Message, Refusal> {
        self.accounts
            .call(operation, &vec![("account", account.to_owned()), ("amount", money(amount))])
            .await
    }

    fn is_made(&self, debit: &Message) -> Result<bool, Refusal> {
        match debit.flag("debited") {
            Ok(is_made) if self.releases.reads_debited() => Ok(is_made),
            _ => debit.flag("ok"),
        }
    }

    async fn transfer(&self, iban: &str, amount: i64) -> Result<bool, Refusal> {
        self.swift
            .call("transfer", &vec![("iban", iban.to_owned()), ("amount", money(amount))])
            .await?
            .flag("accepted")
    }

    async fn withdraw(&self, account: &str, amount: i64) -> Result<(&'static str, i64), Refusal> {
        let debit = self.book("debit", account, amount).await?;
        if self.planted.has(Bug::ExtraLookup) && amount == LIMIT {
            self.balance(account).await?;
        }
        if self.planted.has(Bug::GateHang) && amount == UNLUCKY {
            std::future::pending::<()>().await;
        }
        Ok(match (self.is_made(&debit)?, debit.cents("balance")?) {
            (true, balance) => ("OK", balance),
            (false, 0) if self.planted.has(Bug::UnknownStatus) => ("EMPTY", 0),
            (false, balance) => ("NO_FUNDS", balance),
        })
    }

    async fn wire(
        &self,
        account: &str,
        iban: &str,
        amount: i64,
    ) -> Result<(&'static str, i64), Refusal> {
        let is_swiss_bug = |bug: Bug| self.planted.has(bug) && is_swiss(iban);
        if self.planted.has(Bug::NoDebit) && is_savings(account) {
            return Ok((if self.transfer(iban, amount).await? { "OK" } else { "REJECTED" }, 0));
        }
        let mut accepted = None;
        if self.planted.has(Bug::TransferFirst) && amount >= LARGE {
            accepted = Some(self.transfer(iban, amount).await?);
        }
        let debit = self
            .book("debit", account, amount + if is_swiss_bug(Bug::HiddenFee) { 200 } else { 0 })
            .await?;
        let left = debit.cents("balance")?;
        if !self.is_made(&debit)? {
            return Ok(("NO_FUNDS", left));
        }
        if is_swiss_bug(Bug::SentTwice) {
            self.transfer(iban, amount).await?;
        }
        if accepted.is_none() {
            accepted = Some(self.transfer(iban, amount).await?);
        }
        Ok(match accepted {
            Some(true) => ("OK", left),
            _ if is_swiss_bug(Bug::NoRefund) => ("REJECTED", left + amount),
            _ => ("REJECTED", self.book("credit", account, amount).await?.cents("balance")?),
        })
    }
}
