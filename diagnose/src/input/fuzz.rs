//! Damaged manifests, through the reader and on through translation.

#![allow(clippy::unwrap_used)]

use portico_routing::Engine;
use portico_routing::api::Object;
use portico_xds::{Options, Translator};
use serde_json::Value;

use super::{File, Parsed};

fn samples() -> Vec<&'static str> {
    let pages = [
        include_str!("../../../docs/policies.md"),
        include_str!("../../../docs/routing.md"),
        include_str!("../../../docs/operator.md"),
    ];
    let blocks = pages.iter().flat_map(|page| page.split("```yaml\n").skip(1)).filter_map(|it| it.split("```").next());
    blocks.filter(|block| block.starts_with("apiVersion")).chain([SITE, POLICIES]).collect()
}

const POLICIES: &str = include_str!("../../../examples/policies/policies.yaml");
const SITE: &str = include_str!("fuzz.yaml");

fn parse(bytes: Vec<u8>) -> Parsed {
    Parsed::of(&File { name: "sample".into(), bytes: bytes.into(), in_folder: false, filter_kinds: Default::default() })
}

/// Returns how many Gateways are served.
fn translate(objects: impl Iterator<Item = Object>) -> usize {
    let mut engine = Engine::new([portico_crds::CONTROLLER_NAME]);
    objects.for_each(|object| engine.apply(object));
    engine.settle();
    let served = Translator::new(Options::default()).update(&mut engine).len();
    for id in engine.take_status_changes() {
        std::hint::black_box(engine.status(&id));
    }
    served
}

#[test]
fn damaged_text_is_read_or_refused_with_its_place() {
    let (samples, mut refused) = (samples(), 0);
    for mut fuzzer in portico_fuzz::cases(1500) {
        let sample = fuzzer.pick(&samples);
        let parsed = parse(fuzzer.bytes(sample.as_bytes()));
        assert!(parsed.mistakes.iter().all(|mistake| mistake.starts_with("sample:")), "{:?}", parsed.mistakes);
        refused += usize::from(!parsed.mistakes.is_empty());
        translate(parsed.manifests.iter().map(|manifest| manifest.object.clone()));
    }
    assert!(refused > 500, "{refused}");
}

/// As the control plane reads them, with none of the checks that an API server or the reader makes first.
#[test]
fn no_value_in_an_object_stops_translation() {
    let site = parse(SITE.into());
    assert_eq!(site.mistakes, [""; 0]);
    let documents: Vec<Value> = serde_saphyr::from_multiple(SITE).unwrap();
    let mut served = 0;
    for mut fuzzer in portico_fuzz::cases(1500) {
        let mut documents = Value::from(documents.clone());
        (0..fuzzer.random.u8(1..4)).for_each(|_| fuzzer.json(&mut documents));
        let kinds = site.manifests.iter().map(|manifest| manifest.object.id().kind);
        let objects = kinds.zip(documents.as_array().into_iter().flatten());
        served += translate(objects.filter_map(|(kind, document)| Object::read(kind, document).ok()));
    }
    assert!(served > 500, "the damage is too coarse: {served}");
}
