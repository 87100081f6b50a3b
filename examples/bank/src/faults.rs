//! The faults that can be planted. Like real ones, each shows only for some inputs.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Bug {
    LostDebit,
    DoubleCredit,
    DroppedCents,
    AccountsHang,
    Crash,
    ErrorPage,
    CutConnection,
    HiddenFee,
    NoRefund,
    NoDebit,
    TransferFirst,
    ExtraLookup,
    SentTwice,
    GateHang,
    UnknownStatus,
    StaleBalance,
    LooseLimit,
    DecimalComma,
}

#[derive(Debug)]
pub struct Fault {
    pub name: &'static str,
    /// The guilty component.
    pub component: &'static str,
    /// What it does, as the rest of a sentence that starts with its name.
    pub description: &'static str,
    pub(crate) bug: Bug,
}

const fn fault(
    name: &'static str,
    component: &'static str,
    bug: Bug,
    description: &'static str,
) -> Fault {
    Fault { name, component, description, bug }
}

#[rustfmt::skip]
pub const FAULTS: &[Fault] = &[
    fault("lost-debit", "accounts", Bug::LostDebit, "confirms a debit from a savings account, but does not book it"),
    fault("double-credit", "accounts", Bug::DoubleCredit, "books a refund of 10,000 or more twice, and reports it once"),
    fault("dropped-cents", "accounts", Bug::DroppedCents, "leaves the cents out of a balance of 10,000 or more"),
    fault("accounts-hang", "accounts", Bug::AccountsHang, "never answers a debit of 13.13"),
    fault("crash", "accounts", Bug::Crash, "answers with a fault when an empty account is debited"),
    fault("error-page", "accounts", Bug::ErrorPage, "answers with an HTML page for the balance of a savings account"),
    fault("cut-connection", "accounts", Bug::CutConnection, "cuts its answer short when a debit empties an account"),
    fault("hidden-fee", "gate", Bug::HiddenFee, "debits 2.00 too much for a wire to Switzerland"),
    fault("no-refund", "gate", Bug::NoRefund, "does not refund a rejected wire to Switzerland"),
    fault("no-debit", "gate", Bug::NoDebit, "wires money from a savings account without debiting it"),
    fault("transfer-first", "gate", Bug::TransferFirst, "sends a wire of 10,000 or more before it debits the account"),
    fault("extra-lookup", "gate", Bug::ExtraLookup, "also asks for the balance when the most is withdrawn"),
    fault("sent-twice", "gate", Bug::SentTwice, "sends a wire to Switzerland twice"),
    fault("gate-hang", "gate", Bug::GateHang, "debits a withdrawal of 13.13, and then never answers"),
    fault("unknown-status", "gate", Bug::UnknownStatus, "reports a status that its contract lacks when an account is empty"),
    fault("stale-balance", "atm", Bug::StaleBalance, "shows the old balance after the most is withdrawn"),
    fault("loose-limit", "atm", Bug::LooseLimit, "lets a withdrawal through that is only cents over the limit"),
    fault("decimal-comma", "atm", Bug::DecimalComma, "writes a decimal comma in a wire to Switzerland"),
];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Planted(pub(crate) Option<Bug>);

impl Planted {
    pub(crate) fn has(self, bug: Bug) -> bool {
        self.0 == Some(bug)
    }
}

/// In cents, like every amount inside the bank.
pub(crate) const LARGE: i64 = 1_000_000;
pub(crate) const UNLUCKY: i64 = 1313;

pub(crate) fn is_savings(account: &str) -> bool {
    account.starts_with('9')
}

pub(crate) fn is_swiss(iban: &str) -> bool {
    iban.starts_with("CH")
}
