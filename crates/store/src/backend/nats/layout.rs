//! The streams that Soapstone keeps in NATS, and the subjects in them.
//!
//! Its buckets are made as plain streams, since NATS's defaults for a bucket let a replica that lags
//! answer a read.

use std::fmt::Write;
use std::time::Duration;

use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::context::GetStreamErrorKind;
use async_nats::jetstream::stream::{Config, DiscardPolicy, RetentionPolicy};

use super::Link;
use super::link::Attempt;

/// Each stream's description ends in this number.
const FORMAT: u32 = 1;
const DESCRIPTION: &str = "Soapstone, format ";
/// Journals and objects outlive a task's record, which is written last, by so much at least and at most.
const MARGIN: [Duration; 2] = [Duration::from_secs(60), Duration::from_secs(7 * 86_400)];
/// How long NATS knows a message that is sent again.
const REPEATS: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Queue,
    Journals,
    Records,
    Ledger,
    Holds,
    Members,
    Objects,
    Lasting,
}

pub(super) const PLACES: [Place; 8] = {
    use Place::*;
    [Queue, Journals, Records, Ledger, Holds, Members, Objects, Lasting]
};

/// Any text as one token of a subject.
pub(super) fn escaped(text: &str) -> String {
    text.bytes().fold(String::new(), |mut token, byte| {
        match byte.is_ascii_alphanumeric() || b"-_/".contains(&byte) {
            true => token.push(byte.into()),
            false => _ = write!(token, "={byte:02X}"),
        }
        token
    })
}

/// The text of a subject's last token.
pub(super) fn unescaped(subject: &str) -> String {
    let mut parts = subject.rsplit('.').next().unwrap_or_default().split('=');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(2)) {
        bytes.extend(u8::from_str_radix(digits, 16).ok().into_iter().chain(rest.bytes()));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

impl Place {
    fn word(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether NATS's own tools can read it as a key-value bucket.
    fn is_bucket(self) -> bool {
        matches!(self, Self::Records | Self::Ledger | Self::Holds | Self::Members)
    }
}

impl Link {
    fn name(&self, place: Place) -> String {
        format!("{}_{}", self.settings.prefix, place.word())
    }

    pub(super) fn stream(&self, place: Place) -> String {
        if place.is_bucket() { format!("KV_{}", self.name(place)) } else { self.name(place) }
    }

    pub(super) fn subject(&self, place: Place, tokens: &str) -> String {
        match place.is_bucket() {
            true => format!("$KV.{}.{tokens}", self.name(place)),
            false => format!("{}.{}.{tokens}", self.settings.prefix, place.word()),
        }
    }

    fn config(&self, place: Place) -> Config {
        let keep = self.settings.keep.unwrap_or_default();
        let max_age = match place {
            Place::Members => self.settings.lease,
            Place::Records => keep,
            Place::Journals | Place::Objects if !keep.is_zero() => {
                keep.saturating_add(keep.clamp(MARGIN[0], MARGIN[1]))
            }
            _ => Duration::ZERO,
        };
        // NATS counts in nanoseconds, with a sign.
        let max_age = max_age.min(Duration::from_nanos(i64::MAX as u64));
        let is_cluster = self.client.server_info().cluster.is_some_and(|name| !name.is_empty());
        let common = Config {
            name: self.stream(place),
            description: Some(format!("{DESCRIPTION}{FORMAT}")),
            subjects: vec![self.subject(place, ">")],
            num_replicas: self.settings.replicas.unwrap_or(if is_cluster { 3 } else { 1 }),
            // A full stream refuses what is new, and never loses what it has acknowledged.
            discard: DiscardPolicy::New,
            max_age,
            duplicate_window: if max_age.is_zero() { REPEATS } else { REPEATS.min(max_age) },
            ..Config::default()
        };
        match place {
            Place::Queue => Config { retention: RetentionPolicy::WorkQueue, ..common },
            Place::Journals => common,
            _ => Config { max_messages_per_subject: 1, allow_rollup: place.is_bucket(), ..common },
        }
    }

    /// Makes a stream, or brings its lifetime and its replicas into line with the settings.
    pub(super) async fn lay_out(&self, place: Place) -> Attempt<()> {
        let wanted = self.config(place);
        let found = match self.jetstream.get_stream(&wanted.name).await {
            Ok(stream) => stream.cached_info().config.clone(),
            Err(error) => match error.kind() {
                GetStreamErrorKind::JetStream(why)
                    if why.error_code() == ErrorCode::STREAM_NOT_FOUND =>
                {
                    return Ok(self.jetstream.create_stream(wanted).await.map(drop)?);
                }
                _ => return Err(error.into()),
            },
        };
        let format = found.description.as_deref().and_then(|text| text.strip_prefix(DESCRIPTION));
        match format.and_then(|format| format.parse::<u32>().ok()) {
            None => return Err(format!("its stream {} is not Soapstone's", found.name).into()),
            Some(format) if format > FORMAT => {
                let name = found.name;
                return Err(
                    format!("the format of {name}, {format}, needs a newer Soapstone").into()
                );
            }
            Some(_) => {}
        }
        let num_replicas = self.settings.replicas.unwrap_or(found.num_replicas);
        if self.settings.keep.is_some()
            && (found.max_age, found.num_replicas) != (wanted.max_age, num_replicas)
        {
            let Config { max_age, duplicate_window, .. } = wanted;
            let changed = Config { max_age, duplicate_window, num_replicas, ..found };
            self.jetstream.update_stream(changed).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_one_token_and_reads_back() {
        for text in ["a/b-c_d", ".a b.*.>", "=41=", "é\r\n\u{0}"] {
            let token = escaped(text);
            assert!(
                token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_/=".contains(&byte))
            );
            assert_eq!(unescaped(&format!("$KV.bucket.{token}")), text);
        }
    }
}
