//! Names that lie two or more labels below a wildcard, whose records would cut a gap in it.

use portico_dns::{ClaimState::*, Intent::*, *};

use crate::memory::*;

fn claims(deep_by: &str) -> [Claim; 3] {
    [
        claim("shop/web", 1, "*.example.com A 192.0.2.1"),
        claim(deep_by, 2, "api.v1.example.com A 192.0.2.1"),
        claim("shop/web", 3, "www.example.com A 192.0.2.1"),
    ]
}

#[tokio::test]
async fn a_deep_name_is_left_to_its_own_wildcard_for_as_long_as_that_answers() {
    for batching in [ATOMIC, SINGLE] {
        let zone = Memory::new(batching, &[]);
        let mut portico = Installation::new(zone.clone(), options("one"));
        let [wildcard, deep, shallow] = claims("shop/web");
        let report = portico.pass_after(0.0, &[wildcard.clone(), deep.clone(), shallow.clone()]).await;
        assert_eq!((report.outcomes, report.wildcard_gaps), (vec![Published; 3], [].into()));
        assert_eq!(zone.records(), ["*.example.com A 192.0.2.1", "www.example.com A 192.0.2.1"]);

        assert_eq!(portico.pass(&[with(Release, &wildcard), deep, shallow]).await, [Absent, Published, Published]);
        assert_eq!(zone.records(), ["api.v1.example.com A 192.0.2.1", "www.example.com A 192.0.2.1"]);
    }
}

#[tokio::test]
async fn a_covered_name_is_published_no_sooner_than_its_wildcard() {
    let zone = Memory::new(ATOMIC, &[]);
    zone.state().propagating = true;
    let outcomes = Installation::new(zone, options("one")).pass(&claims("shop/web")[..2]).await;
    assert_eq!(outcomes, [Pending, Pending]);
}

#[tokio::test]
async fn a_deep_name_gets_a_record_where_the_wildcard_is_not_known_to_answer_for_it() {
    for (foreign, deep_by, is_listed_whole, gaps) in [
        (&["v1.example.com TXT x"][..], "shop/web", true, &[][..]),
        (&["api.v1.example.com TXT x"], "shop/web", true, &["v1.example.com"]),
        (&["_sip._tcp.example.com TXT x"], "shop/other", true, &["v1.example.com"]),
        (&[], "shop/web", false, &["v1.example.com"]),
    ] {
        let zone = Memory::new(ATOMIC, foreign);
        let mut portico = Installation::new(zone.clone(), ZoneOptions { is_listed_whole, ..options("one") });
        let report = portico.pass_after(0.0, &claims(deep_by)).await;
        assert_eq!(report.outcomes, vec![Published; 3]);
        assert!(zone.records().contains(&"api.v1.example.com A 192.0.2.1".to_owned()), "{foreign:?} {deep_by}");
        let reported = report.wildcard_gaps.get(&name("*.example.com")).into_iter().flatten();
        assert_eq!(reported.map(Name::as_str).collect::<Vec<_>>(), gaps);
    }
}
