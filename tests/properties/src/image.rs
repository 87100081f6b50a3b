//! Images, as they are exported and as they are stored: read, and then scheduled by.

use serde_json::Value;
use soapstone_inference::{Hints, Model, Network, Schedule};
use soapstone_protocol::{ImageForm, SampleVerdicts, Strategy, Update, Verdict, wire};
use soapstone_scheduler::Dialogue;
use soapstone_source::Document;

use crate::files::Files;

/// What stands before the content of a stored image, which is taken from behind its checksum.
pub(crate) const STORED: &[u8] = b"stored\n";

/// The first file is a context or an exported image, and `requests` has one in each line.
pub fn image(input: &[u8]) -> bool {
    if let Some(content) = input.strip_prefix(STORED) {
        return stored(content);
    }
    let Some(files) = Files::of(input) else { return false };
    let open = |bytes: &[u8]| {
        let document = Document { bytes: bytes.into(), ..files.first.clone() };
        Dialogue::open(document, wire::Strategy::default())
    };
    let unsummed = || {
        let text = String::from_utf8_lossy(&files.first.bytes);
        let json = text.rsplit_once(",\n\"checksum\"").map(|(before, _)| format!("{before}}}"));
        open(json.unwrap_or_else(|| text.replace("<checksum ", "<circuit ")).as_bytes())
    };
    let Ok(mut dialogue) = open(&files.first.bytes).or_else(|_| unsummed()) else { return false };
    let requests = files.all.get("requests").map(Vec::as_slice).unwrap_or_default();
    for line in requests.split(|&byte| byte == b'\n').take(8) {
        let Ok(Value::Object(mut request)) = serde_json::from_slice(line) else { continue };
        request.remove("export");
        reply(&mut dialogue, &Value::from(request).to_string());
    }
    let left =
        reply(&mut dialogue, r#"{"posteriors": true, "suspects": true, "count": 0}"#)["left"]
            .clone();
    for form in [ImageForm::Json, ImageForm::Xml] {
        let mut written = Vec::new();
        // XML cannot carry every character.
        if dialogue.export(form, &mut written).is_ok() {
            let text = String::from_utf8_lossy(&written);
            let mut again = open(&written).unwrap_or_else(|error| panic!("{error}: {text}"));
            assert_eq!(reply(&mut again, "{}")["left"], left, "{text}");
        }
    }
    true
}

/// Every chance in a reply is one.
fn reply(dialogue: &mut Dialogue, request: &str) -> Value {
    let reply: Value = serde_json::from_str(&dialogue.answer(request.as_bytes())).unwrap();
    let chances = ["faulty", "fitness"].into_iter().filter_map(|key| reply[key].as_object());
    for chance in chances.flat_map(|all| all.values()).chain(reply.get("confidence")) {
        assert!(chance.as_f64().is_some_and(|own| (0.0..=1.000_001).contains(&own)), "{reply}");
    }
    reply
}

/// Each sample is suggested once, and no more.
fn stored(content: &[u8]) -> bool {
    let Ok((model, network)) = postcard::from_bytes::<(Model, Network)>(content) else {
        return false;
    };
    if !network.fits(&model) {
        return false;
    }
    let (mut waiting, hints) = (vec![true; model.samples()], Hints::default());
    let schedule = Schedule::new(model.into(), network, hints, Strategy::default());
    let Ok(mut schedule) = schedule else { return false };
    for round in 0..8 {
        for sample in schedule.next(2, None).0 {
            assert!(std::mem::take(&mut waiting[sample]), "{sample} is suggested again");
            let (model, mut seen) = (&schedule.model, SampleVerdicts::new(sample, Verdict::Pass));
            if let Some(slot) = model.last_observed(sample).filter(|_| round % 2 == 1) {
                seen.verdict = Verdict::Fail;
                seen.failed.push((
                    Some(slot),
                    model.senders(sample).nth(slot).unwrap().clone(),
                    Vec::new(),
                ));
            }
            model.draft(sample);
            if schedule.update(&Update { verdicts: vec![seen], ..Update::default() }).is_err() {
                return true;
            }
        }
    }
    schedule.posteriors();
    schedule.suspects(&[].into());
    true
}
