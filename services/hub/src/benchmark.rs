//! The benchmark that is built in. Its time at a team, over its time at the hub, is the team's
//! performance factor.

use std::hint::black_box;
use std::time::{Duration, Instant};

use soapstone_protocol::{Outcome, ServiceError};
use soapstone_soap::{Tree, Version};

/// Parses and searches a large envelope, as a suite does. The best of a few rounds counts, so
/// that a busy moment does not.
pub(crate) fn measure() -> Outcome<Duration> {
    let item = |number| format!(r#"<item id="{number}"><price>{number}.50</price></item>"#);
    let envelope = Version::Soap11.wrap("", &(0..5000).map(item).collect::<String>());
    let round = |_| {
        let started = Instant::now();
        let tree = Tree::parse(black_box(&envelope), 16).map_err(ServiceError::of)?;
        let items = tree.root().children().flat_map(|part| part.children());
        black_box(items.filter_map(|item| item.attribute("id")).count());
        Ok(started.elapsed())
    };
    let rounds: Vec<Duration> = (0..5).map(round).collect::<Outcome<_>>()?;
    Ok(rounds.into_iter().min().unwrap_or_default())
}
