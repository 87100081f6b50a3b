//! Random graphs and histories, held to what must always be true.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

fn graph(rng: &mut Rng, count: usize, choices: usize) -> Vec<Component> {
    let line = |at: usize| {
        let need = |_| match (rng.usize(..at), rng.usize(..at)) {
            (one, other) if one != other && at % choices == 3 => format!("c{one}|c{other}"),
            (one, _) => format!("c{one}"),
        };
        component(&format!("c{at}: {}", (0..at.min(2)).map(need).collect::<Vec<_>>().join(" ")))
    };
    (0..count).map(line).collect()
}

#[test]
fn whatever_agents_do_a_replay_gives_the_same_hub_and_all_is_tested_in_the_end() {
    for seed in 0..25 {
        let mut rng = Rng::with_seed(seed);
        let names: Vec<String> = (0..6).map(|at| format!("c{at}")).collect();
        let (all, mut lab) =
            (names.iter().map(String::as_str).collect::<Vec<_>>(), Lab::of(graph(&mut rng, 6, 4)));
        let mut given = BTreeSet::new();
        for _ in 0..120 {
            let name = all[rng.usize(..6)];
            match (rng.usize(..12), lab.held(name)) {
                (0, _) => lab.release(name, edit(rng.u32(1..30), rng.usize(..3), 1)),
                (1, _) => lab.wait(rng.u64(..40_000)),
                (2, Some(_)) => {
                    lab.report(name, if rng.bool() { Report::default() } else { failed(&["t"]) })
                }
                (3, _) => lab.ok(
                    name,
                    Command::Deploy {
                        component: name.into(),
                        version: Some("1".into()),
                        environment: "live".into(),
                    },
                ),
                (_, Some(work)) => {
                    assert!(given.insert(work.piece.clone()), "a piece was tested twice");
                    let mut coverage = Coverage::default();
                    for part in &work.parts {
                        let piece = lab.hub.piece(name, &part.piece).unwrap();
                        assert!(piece.status.is_good() || piece.id == work.piece, "{piece:?}");
                        coverage.merge(lcov(
                            &part.component,
                            &[("t", &[rng.u32(1..40)]), ("u", &[40])],
                        ));
                    }
                    lab.report(name, Report { coverage, ..passed() });
                }
                (_, None) => drop(lab.offer(name, &all)),
            }
        }
        let again = lab.replayed();
        for name in &all {
            assert_eq!(
                again.results(name, None, None, 999),
                lab.hub.results(name, None, None, 999)
            );
            assert_eq!(again.work(name, "agent"), lab.held(name));
        }
        lab.wait(100_000_000);
        lab.wait(100_000_000);
        lab.pass_all();
        assert!(!lab.hub.is_busy(), "{seed}");
    }
}

#[test]
fn a_release_makes_one_piece_for_each_configuration_that_holds_it() {
    let mut rng = Rng::with_seed(1);
    let mut lab = Lab::of(graph(&mut rng, 100, 50));
    for _ in 0..200 {
        let (name, before) = (format!("c{}", rng.usize(..100)), lab.hub.pieces.len());
        lab.release(&name, None);
        let catalogue = &lab.hub.catalogue;
        let shapes = catalogue.entries.iter().flat_map(|entry| &entry.shapes);
        let holding =
            shapes.filter(|&&shape| catalogue.shapes[shape].has(catalogue.id(&name).unwrap()));
        assert!(lab.hub.pieces.len() - before >= holding.count());
        let version = lab.hub.versions(&name, &name).unwrap().pop().unwrap().version;
        let (decision, reasons) = lab.ask(&name, &question(&name, &version));
        assert!(decision == Decision::Unknown && !reasons.contains("never tested"), "{reasons}");
    }
}
