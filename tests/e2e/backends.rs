//! The two back ends keep the same promises. Each test has two replicas: with NATS those have a
//! connection and a store each, and embedded they are one.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use soapstone_protocol::{Event, Locator, Trouble, Uuid};
use soapstone_store::{Backend, Claimed, Link, NatsSettings, Run, Store, patiently};
use tokio::task::{LocalSet, spawn_local};
use tokio::time::sleep;

use crate::support::Lab;
use crate::support::nats::Nats;

/// Long enough that nothing lapses by accident, and short enough to wait for.
const LONG: Duration = Duration::from_secs(600);
const SHORT: Duration = Duration::from_secs(1);

struct Bench {
    lab: Lab,
    is_nats: bool,
}

pub(crate) fn process<T>(work: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    LocalSet::new().block_on(&runtime, async { tokio::time::timeout(LONG, work).await.unwrap() })
}

async fn until<T>(mut found: impl AsyncFnMut() -> Option<T>) -> T {
    loop {
        match found().await {
            Some(value) => return value,
            None => sleep(Duration::from_millis(20)).await,
        }
    }
}

impl Bench {
    async fn open(&self, name: &str, lease: Duration, keep: Duration) -> Backend {
        let store = Store::own(self.lab.path(if self.is_nats { name } else { "one" })).unwrap();
        let backend = if self.is_nats {
            let (urls, prefix) = (vec![self.lab.nats().url()], "test".into());
            let settings =
                NatsSettings { urls, prefix, keep: Some(keep), lease, ..Default::default() };
            Backend::nats(store, &Link::open(settings).await.unwrap())
        } else {
            Backend::embedded(store, lease)
        };
        let backend = backend.unwrap();
        backend.join("testers", Some(name.into()));
        patiently(async || backend.ready().await).await.unwrap();
        backend
    }

    async fn pair(&self, lease: Duration) -> [Backend; 2] {
        let one = self.open("one", lease, LONG).await;
        let other = if self.is_nats { self.open("other", lease, LONG).await } else { one.clone() };
        [one, other].map(|backend| backend.tenant("a").unwrap())
    }
}

macro_rules! both {
    ($($test:ident),* $(,)?) => {
        mod embedded {
            $(#[test]
            fn $test() {
                super::$test(&super::Bench { lab: super::Lab::new(), is_nats: false });
            })*
        }
        mod nats {
            $(#[test]
            #[ignore = "needs nats-server"]
            fn $test() {
                super::$test(&super::Bench { lab: super::Lab::new(), is_nats: true });
            })*
        }
    };
}

both![
    records_are_a_tenants_own_whatever_their_keys_and_sizes,
    a_large_record_may_be_removed_while_it_is_read,
    no_change_is_lost_to_another,
    a_follower_has_each_change_in_its_store,
    records_expire_unless_they_last,
    a_queue_gives_each_entry_to_one_at_a_time,
    an_entry_whose_lease_lapses_is_taken_again,
    a_hold_has_one_holder_and_counts_those_that_were_lost,
    a_claim_lasts_while_it_is_renewed,
    what_was_abandoned_is_swept_and_what_is_held_stays,
    a_record_that_is_discarded_leaves_nothing,
    blobs_and_journals_reach_the_other_replica,
    members_are_listed_until_they_leave,
];

fn records_are_a_tenants_own_whatever_their_keys_and_sizes(bench: &Bench) {
    process(async {
        let [one, other] = bench.pair(LONG).await;
        let large = "é".repeat(1 << 20);
        for (key, value) in [("a.b *>\r\né=41/", "x"), ("large", &large), ("large", &large[2..])] {
            one.put(key, &value).await.unwrap();
            assert!(other.get::<String>(key).await.unwrap().unwrap() == value);
            assert_eq!(other.tenant("b").unwrap().get::<String>(key).await, Ok(None));
        }
        other.remove("large").await.unwrap();
        assert_eq!(one.get::<String>("large").await, Ok(None));
        assert_eq!(
            one.change("large", |old: Option<u8>| Some(old.unwrap_or(7))).await,
            Ok(Some(7))
        );
        assert_eq!(one.put(&"k".repeat(5000), &1).await.unwrap_err().trouble, Trouble::Input);
    });
}

fn a_large_record_may_be_removed_while_it_is_read(bench: &Bench) {
    process(async {
        let ([one, other], large) = (bench.pair(LONG).await, "x".repeat(300 << 10));
        // The reader's head start shrinks, so the removal meets it at different steps.
        for steps in 0..8 {
            one.put("large", &large).await.unwrap();
            let reading = async {
                for _ in 0..steps {
                    other.get::<String>("none").await.unwrap();
                }
                other.get::<String>("large").await
            };
            let (read, removed) = tokio::join!(reading, one.remove("large"));
            assert!(read.unwrap().is_none_or(|read| read == large) && removed.is_ok());
        }
    });
}

fn no_change_is_lost_to_another(bench: &Bench) {
    process(async {
        let pair = bench.pair(LONG).await;
        let adders = [0, 1, 0, 1].map(|at| {
            let backend = pair[at].clone();
            spawn_local(async move {
                for _ in 0..10 {
                    let add = async |old: Option<u32>| {
                        tokio::task::yield_now().await;
                        Ok(Some(old.unwrap_or(0) + 1))
                    };
                    backend.try_change("count", add).await.unwrap();
                }
            })
        });
        for adder in adders {
            adder.await.unwrap();
        }
        assert_eq!(pair[0].change("count", |_: Option<u32>| None).await, Ok(None));
        assert_eq!(pair[1].get("count").await, Ok(Some(40)));
    });
}

fn a_follower_has_each_change_in_its_store(bench: &Bench) {
    process(async {
        let ([one, other], heard) = (bench.pair(LONG).await, Rc::new(RefCell::new(Vec::new())));
        one.put("x/0", &0).await.unwrap();
        let ear = heard.clone();
        other.follow(move |it| {
            ear.borrow_mut().push(format!("{} {} {}", it.tenant, it.key, it.is_new))
        });
        for (key, value) in [("x/1", 1), ("x/1", 2)] {
            one.put(key, &value).await.unwrap();
            other.catch_up().await.unwrap();
        }
        assert!(
            heard.borrow().ends_with(&["a x/1 true".into(), "a x/1 false".into()]),
            "{heard:?}"
        );
        one.lasting().put_ahead("x/2", &3).await.unwrap();
        other.catch_up().await.unwrap();
        assert_eq!(other.store().load::<u32>("x/").unwrap(), [0, 2, 3]);
        // It needs no asking.
        one.remove("x/0").await.unwrap();
        until(async || (other.store().load::<u32>("x/").unwrap() == [2, 3]).then_some(())).await;
    });
}

fn records_expire_unless_they_last(bench: &Bench) {
    process(async {
        let backend = bench.open("one", LONG, SHORT).await.tenant("a").unwrap();
        backend.lasting().put("usage", &1).await.unwrap();
        backend.put("task", &2).await.unwrap();
        until(async || {
            backend.store().expire(SHORT).unwrap();
            backend.get::<u8>("task").await.unwrap().is_none().then_some(())
        })
        .await;
        assert_eq!(backend.lasting().get("usage").await, Ok(Some(1)));
    });
}

fn a_queue_gives_each_entry_to_one_at_a_time(bench: &Bench) {
    process(async {
        let [one, other] = bench.pair(LONG).await;
        for name in ["first", "sec ond.>", "first"] {
            one.enqueue("q.*", name).await.unwrap();
        }
        assert!(one.tenant("b").unwrap().take("q.*").await.unwrap().is_none());
        assert!(one.take("q.x").await.unwrap().is_none());
        let first = until(async || one.take("q.*").await.unwrap()).await;
        let second = until(async || other.take("q.*").await.unwrap()).await;
        assert_eq!([&first.name, &second.name], ["first", "sec ond.>"]);
        other.renew(&first).await.unwrap();
        other.settle(&first).await.unwrap();
        assert!(one.take("q.*").await.unwrap().is_none());
        other.give_back(&second).await.unwrap();
        assert_eq!(until(async || one.take("q.*").await.unwrap()).await.name, second.name);
        assert!(one.take("q.*").await.unwrap().is_none());
    });
}

fn an_entry_whose_lease_lapses_is_taken_again(bench: &Bench) {
    process(async {
        let [one, other] = bench.pair(SHORT).await;
        one.enqueue("q", "entry").await.unwrap();
        until(async || one.take("q").await.unwrap()).await;
        assert_eq!(until(async || other.take("q").await.unwrap()).await.name, "entry");
    });
}

fn a_hold_has_one_holder_and_counts_those_that_were_lost(bench: &Bench) {
    process(async {
        let [one, other] = bench.pair(LONG).await;
        let hold = one.hold("name").await.unwrap().unwrap();
        assert!(other.hold("name").await.unwrap().is_none());
        assert!(one.hold("name").await.unwrap().is_none());
        assert_eq!(other.holder("name").await.unwrap().unwrap().url.unwrap(), "one");
        let epoch = hold.epoch;
        drop(hold);
        let next = until(async || other.hold("name").await.unwrap()).await;
        assert!(next.epoch > epoch && next.lapses == 0);
    });
    // Each process ends without a word, but the third.
    let life = |(name, is_clean): (&str, bool)| {
        process(async {
            let backend = bench.open(name, SHORT, LONG).await;
            let hold = until(async || backend.hold("lost").await.unwrap()).await;
            if is_clean {
                backend.leave().await.unwrap();
            }
            hold.lapses
        })
    };
    assert_eq!([("a", false), ("a", false), ("b", true), ("c", false)].map(life), [0, 1, 2, 0]);
}

fn a_claim_lasts_while_it_is_renewed(bench: &Bench) {
    process(async {
        let [one, other] = bench.pair(LONG).await;
        assert_eq!(one.claim("wire", "x", LONG).await, Ok(Claimed::New));
        for _ in 0..3 {
            assert_eq!(other.claim("wire", "y", Duration::ZERO).await, Ok(Claimed::Taken));
            assert_eq!(other.claim("wire", "x", LONG).await, Ok(Claimed::Renewed));
        }
        let lapsed = async || {
            one.claim("wire", "y", SHORT / 10).await.ok().filter(|it| *it != Claimed::Taken)
        };
        assert_eq!(until(lapsed).await, Claimed::New);
        one.unclaim("wire", "x").await.unwrap();
        assert_eq!(one.claim("wire", "x", LONG).await, Ok(Claimed::Taken));
        other.unclaim("wire", "y").await.unwrap();
        assert_eq!(one.claim("wire", "x", LONG).await, Ok(Claimed::New));
    });
}

fn what_was_abandoned_is_swept_and_what_is_held_stays(bench: &Bench) {
    process(async {
        let backend = bench.open("a", LONG, LONG).await;
        backend.claim("abandoned", "x", LONG).await.unwrap();
        // The process ends before it can give this up.
        backend.hold("lost").await.unwrap();
    });
    process(async {
        let backend = bench.open("a", LONG, LONG).await;
        let _held = backend.hold("held").await.unwrap();
        for _ in 0..2 {
            backend.claim("renewed", "x", LONG).await.unwrap();
            backend.sweep_holds(Duration::ZERO).await.unwrap();
        }
        assert_eq!(backend.hold("lost").await.unwrap().unwrap().lapses, 0);
        assert!(backend.holder("held").await.unwrap().is_some());
        assert_eq!(backend.claim("abandoned", "y", LONG).await, Ok(Claimed::New));
        assert_eq!(backend.claim("renewed", "y", LONG).await, Ok(Claimed::Taken));
    });
}

fn a_record_that_is_discarded_leaves_nothing(bench: &Bench) {
    process(async {
        let both = bench.pair(LONG).await.map(|backend| backend.lasting());
        both.iter().for_each(|backend| backend.follow(|_| {}));
        both[0].put("old", &1).await.unwrap();
        both[1].catch_up().await.unwrap();
        for backend in &both {
            backend.discard("old").await.unwrap();
            assert_eq!(both[1].get::<u8>("old").await, Ok(None));
            assert!(backend.store().keys("").unwrap().is_empty());
        }
    });
}

fn write(run: &Run, reason: &str) {
    let mut journal = run.journal().unwrap();
    journal
        .append(&Event::Waiting { reason: reason.into() })
        .and_then(|()| journal.flush())
        .unwrap();
}

async fn read(backend: &Backend, session: Uuid) -> Vec<String> {
    backend.fetch_journal(session).await.unwrap();
    let reason = |event| match event {
        Ok(Event::Waiting { reason }) => reason,
        other => panic!("{other:?}"),
    };
    backend.store().run(session).events().unwrap().map(reason).collect()
}

fn blobs_and_journals_reach_the_other_replica(bench: &Bench) {
    process(async {
        let ([one, other], session) = (bench.pair(LONG).await, Uuid::now_v7());
        let ([here, there], long) =
            ([&one, &other].map(|it| it.store().run(session)), "x".repeat(1 << 20));
        for content in ["", &long] {
            let id = here.put(|out| out.write_all(content.as_bytes())).unwrap();
            one.share(&here, &id).await.unwrap();
            assert!(other.fetch(&there, &id).await.unwrap() && there.text(&id).unwrap() == content);
            let stranger = other.tenant("b").unwrap();
            assert_eq!(stranger.fetch(&stranger.store().run(session), &id).await, Ok(false));
        }
        assert_eq!(other.fetch(&there, &Locator("../x".into())).await, Ok(false));
        let keeper = one.keep(session).await.unwrap();
        for (count, reason) in ["a", &long, "b"].into_iter().enumerate() {
            write(&here, reason);
            keeper.secure().await.unwrap();
            assert!(read(&other, session).await == ["a", &long, "b"][..=count]);
        }
        let keeper = other.keep(session).await.unwrap();
        write(&there, "c");
        keeper.secure().await.unwrap();
        assert!(read(&one, session).await == ["a", &long, "b", "c"]);
    });
}

fn members_are_listed_until_they_leave(bench: &Bench) {
    process(async {
        let [one, other] = bench.pair(LONG).await;
        one.join("a.b", Some("here".into()));
        let member = until(async || other.members("a.b").await.unwrap().pop()).await;
        assert!(one.is_me(&member) && member.url.as_deref() == Some("here"));
        assert_eq!(
            (other.is_lost(&member).await, other.members("a").await),
            (Ok(false), Ok(Vec::new()))
        );
        one.leave().await.unwrap();
        until(async || other.members("a.b").await.unwrap().is_empty().then_some(())).await;
    });
}

#[test]
#[ignore = "needs nats-server"]
fn a_journal_that_is_taken_over_takes_no_more_from_its_old_keeper() {
    let (bench, session) = (Bench { lab: Lab::new(), is_nats: true }, Uuid::now_v7());
    process(async {
        let [one, other] = bench.pair(LONG).await;
        let [here, there] = [&one, &other].map(|backend| backend.store().run(session));
        let old = one.keep(session).await.unwrap();
        write(&here, "safe");
        old.secure().await.unwrap();
        write(&here, "late");
        let new = other.keep(session).await.unwrap();
        for _ in 0..2 {
            assert_eq!(old.secure().await.unwrap_err().trouble, Trouble::Stale);
        }
        write(&there, "new");
        new.secure().await.unwrap();
        // What it wrote in vain is gone when the task comes back to it.
        one.keep(session).await.unwrap();
        assert_eq!(read(&one, session).await, ["safe", "new"]);
    });
}

#[test]
#[ignore = "needs nats-server"]
fn an_object_leaves_nothing_behind_and_is_never_read_in_part() {
    let (bench, large) = (Bench { lab: Lab::new(), is_nats: true }, "x".repeat(300 << 10));
    process(async {
        let [one, other] = bench.pair(LONG).await;
        for _ in 0..2 {
            one.put("large", &large).await.unwrap();
        }
        assert!(other.get::<String>("large").await.unwrap().unwrap() == large);
        let client = async_nats::connect(bench.lab.nats().url()).await.unwrap();
        let objects = async_nats::jetstream::new(client).get_stream("test_objects").await;
        let objects = objects.unwrap();
        let state = &objects.cached_info().state;
        assert_eq!((state.consumer_count, state.messages), (0, 3));
        objects.delete_message(state.first_sequence + 1).await.unwrap();
        let error = other.get::<String>("large").await.unwrap_err();
        assert!(error.to_string().contains("is not whole"), "{error}");
    });
}

#[test]
#[ignore = "needs nats-server"]
fn records_outlive_a_crash_of_nats_just_after_some_were_replaced() {
    let (mut lab, large) = (Lab::new(), "x".repeat(300 << 10));
    let servers = lab.nats_cluster();
    process(async {
        let (urls, prefix) = (servers.iter().map(Nats::url).collect(), "test".into());
        let settings = NatsSettings { urls, prefix, lease: LONG, ..Default::default() };
        let link = Link::open(settings).await.unwrap();
        let backend = Backend::nats(Store::own(lab.path("one")).unwrap(), &link).unwrap();
        let ledger = backend.tenant("a").unwrap().lasting();
        let put = async |key: &str, value: &str| {
            patiently(async || ledger.put(key, &value).await).await.unwrap();
        };
        let last = [("a", "new"), ("b", "new"), ("c", "new"), ("large", &large[1..])];
        put("kept", &large).await;
        // NATS 2.9.10 goes wrong only once a stream fills ten of its files.
        for at in 0..190 {
            put(&format!("filler{at}"), &large[..250_000]).await;
            for (key, _) in last.iter().filter(|_| at == 40) {
                put(key, &large).await;
            }
        }
        for (key, value) in last {
            put(key, value).await;
        }
        servers.iter().for_each(Nats::kill);
        servers.iter().for_each(Nats::start);
        put("after", &large).await;
        for (key, value) in last.into_iter().chain([("kept", &*large)]) {
            assert!(ledger.get::<String>(key).await.unwrap().as_deref() == Some(value), "{key}");
        }
    });
}
