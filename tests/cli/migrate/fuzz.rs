//! Damaged annotations.

use super::*;

#[test]
fn damaged_annotations_in_any_mixture_are_converted_or_listed() {
    let read = |site| serde_saphyr::from_multiple::<Value>(site).unwrap();
    let sites = [ingress::SITE, openshift::SITE, istio::SITE].map(read);
    let annotations = sites.iter().flatten().filter_map(|it| it["metadata"]["annotations"].as_object()).flatten();
    let annotations: Vec<(&String, &Value)> = annotations.collect();
    let mut noted = 0;
    for mut fuzzer in portico_fuzz::cases(1500) {
        let mut objects = fuzzer.pick(&sites).clone();
        let victim = fuzzer.random.usize(..objects.len());
        for _ in 0..fuzzer.random.u8(1..4) {
            let (name, value) = *fuzzer.pick(&annotations);
            let place = &mut objects[victim]["metadata"]["annotations"][name];
            *place = value.clone();
            fuzzer.json(place);
        }
        fuzzer.json(&mut objects[victim]["spec"]);
        let outcome = convert(&objects.into());
        assert!(outcome.objects.iter().all(|it| it["kind"].is_string() && it["metadata"]["name"].is_string()));
        assert!(outcome.notes.iter().all(|note| !note.message.is_empty()));
        noted += usize::from(outcome.notes.iter().any(|note| note.field.contains("annotations")));
    }
    assert!(noted > 500, "{noted}");
}
