//! Where RE2 differs from other engines, and what the messages say. `tests/cli` compares verdicts with real Envoy.

use portico_routing::regex::{validate, validate_speed};

#[test]
fn syntax_that_only_re2_has_is_accepted() {
    for pattern in [r"\Q(a\E+", r"/{id}", "a{,3}", r"\123", r"\C", "[[]", "[a&&b-]", r"[\d-z]", r"\x{00ff}", "(?)"] {
        assert_eq!(validate(pattern), Ok(()), "{pattern}");
    }
}

#[test]
fn ordinary_large_patterns_are_accepted() {
    for pattern in ["/item/[0-9a-f]{128}", "[^/]{1,1000}", r"(?i)[\pL\d]{1,64}", "(a{10}){100}"] {
        assert_eq!((validate(pattern), validate_speed(pattern)), (Ok(()), Ok(())), "{pattern}");
    }
}

#[test]
fn a_pattern_is_refused_for_the_work_that_one_request_can_make_of_it() {
    let agents: Vec<_> = (0..100).map(|index| format!("bot-number-{index}")).collect();
    let quick = [
        "/users/[^/]+/orders/[^/]+/[a-z]{1000}".to_owned(),
        r"/v\d+/[\w.-]+/[^/]{1,1000}".to_owned(),
        r".*/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.(jpg|png|webp)".to_owned(),
        format!("(?i).*(?:{}).*", agents.join("|")),
    ];
    for pattern in quick {
        assert_eq!((validate(&pattern), validate_speed(&pattern)), (Ok(()), Ok(())), "{pattern}");
    }
    let slow = [
        format!("/(?:{}){{1000}}", ".*a".repeat(40)),
        ".*a".repeat(300),
        ".*a.{1000}".to_owned(),
        "[^/]*a[^/]{1000}".to_owned(),
        "[^/]+/.*/.{1000}".to_owned(),
        "[^a]+/.{1000}".to_owned(),
        "[^/]+/?.{1000}".to_owned(),
        "x|.*ab{1000}".to_owned(),
        format!(".*{}", "a".repeat(1000)),
        format!("(?:{})*", "a...|".repeat(100)),
        "(?:a?){1000}".repeat(10),
        ".*(?:()()){500}".to_owned(),
    ];
    for pattern in slow {
        assert!(validate_speed(&pattern).is_err_and(|cause| cause.contains("too slow")), "{pattern}");
    }
}

#[test]
fn a_list_of_words_that_fills_a_header_match_is_not_too_slow() {
    let list = |count: usize, ending: &str| {
        let names: Vec<_> = (0..count).map(|index| format!("bot-{index}{ending}")).collect();
        format!("(?i).*(?:{}|[a-z]+crawler).*", names.join("|"))
    };
    assert_eq!(validate_speed(&list(500, "")), Ok(()));
    assert!(validate_speed(&list(500, ".")).is_err());
    assert!(validate_speed(&list(1100, "")).is_err());
}

#[test]
fn a_refusal_names_its_cause() {
    for (pattern, cause) in [
        ("", "empty"),
        ("/v(1", "`(` is never closed"),
        ("a)", "closes no group"),
        ("[a", "`[` is never closed"),
        ("*.png", "`*` has nothing to repeat"),
        ("a++", "possessive"),
        ("a{1001}", "limit of 1000"),
        ("(a{10}){101}", "times the repeats inside it"),
        ("a{3,2}", "minimum above its maximum"),
        ("(?!admin).*", "look-ahead"),
        (r"(a)\1", "back-references"),
        ("(?x)a b", "no `(?x`"),
        (r"\u0041", r"no escape `\u`"),
        (r"\p{Letter}", "no Unicode class `Letter`"),
        ("[z-a]", "`z-a` runs backwards"),
        (r"\x{20AC}", "matches bytes"),
        ("(?P<größe>a)", "`größe` cannot name a group"),
        (r"(\pL\pL\pL\pL\pL\pL\pL){1000}", "too large"),
    ] {
        let message = validate(pattern).unwrap_err();
        assert!(message.contains(cause), "{pattern}: {message}");
    }
}
