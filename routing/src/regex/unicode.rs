//! The Unicode classes that RE2 knows, and their sizes as UTF-8 automata.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};
use regex_syntax::utf8::Utf8Sequences;

const CATEGORIES: &str =
    "C Cc Cf Co L Ll Lm Lo Lt Lu M Mc Me Mn N Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs";

/// The scripts of Unicode 15.1. RE2 takes these spellings alone: no codes, no other letter case.
const SCRIPTS: &str = "\
    Adlam Ahom Anatolian_Hieroglyphs Arabic Armenian Avestan Balinese Bamum Bassa_Vah Batak Bengali Bhaiksuki \
    Bopomofo Brahmi Braille Buginese Buhid Canadian_Aboriginal Carian Caucasian_Albanian Chakma Cham Cherokee \
    Chorasmian Common Coptic Cuneiform Cypriot Cypro_Minoan Cyrillic Deseret Devanagari Dives_Akuru Dogra Duployan \
    Egyptian_Hieroglyphs Elbasan Elymaic Ethiopic Georgian Glagolitic Gothic Grantha Greek Gujarati Gunjala_Gondi \
    Gurmukhi Han Hangul Hanifi_Rohingya Hanunoo Hatran Hebrew Hiragana Imperial_Aramaic Inherited \
    Inscriptional_Pahlavi Inscriptional_Parthian Javanese Kaithi Kannada Katakana Kawi Kayah_Li Kharoshthi \
    Khitan_Small_Script Khmer Khojki Khudawadi Lao Latin Lepcha Limbu Linear_A Linear_B Lisu Lycian Lydian Mahajani \
    Makasar Malayalam Mandaic Manichaean Marchen Masaram_Gondi Medefaidrin Meetei_Mayek Mende_Kikakui \
    Meroitic_Cursive Meroitic_Hieroglyphs Miao Modi Mongolian Mro Multani Myanmar Nabataean Nag_Mundari Nandinagari \
    New_Tai_Lue Newa Nko Nushu Nyiakeng_Puachue_Hmong Ogham Ol_Chiki Old_Hungarian Old_Italic Old_North_Arabian \
    Old_Permic Old_Persian Old_Sogdian Old_South_Arabian Old_Turkic Old_Uyghur Oriya Osage Osmanya Pahawh_Hmong \
    Palmyrene Pau_Cin_Hau Phags_Pa Phoenician Psalter_Pahlavi Rejang Runic Samaritan Saurashtra Sharada Shavian \
    Siddham SignWriting Sinhala Sogdian Sora_Sompeng Soyombo Sundanese Syloti_Nagri Syriac Tagalog Tagbanwa Tai_Le \
    Tai_Tham Tai_Viet Takri Tamil Tangsa Tangut Telugu Thaana Thai Tibetan Tifinagh Tirhuta Toto Ugaritic Vai \
    Vithkuqi Wancho Warang_Citi Yezidi Yi Zanabazar_Square";

/// Enough for any one range of code points, or for what lies on both sides of it.
const RANGE_SIZE: u64 = 96;

pub(super) fn named_class_size(name: &str, ignore_case: bool) -> Option<u64> {
    let listed = |list: &str| list.split(' ').any(|known| known == name);
    let class = match name {
        // Surrogates are no `char`s, so `regex_syntax` has no table of them.
        "Any" | "Cs" => return Some(RANGE_SIZE),
        _ if listed(CATEGORIES) => class(&format!(r"\p{{gc={name}}}")),
        _ if listed(SCRIPTS) => class(&format!(r"\p{{sc={name}}}")),
        _ => return None,
    };
    Some(size(class, ignore_case))
}

pub(super) fn range_size(low: u32, high: u32, ignore_case: bool) -> u64 {
    let character = |code: u32| char::from_u32(code).unwrap_or('\u{d7ff}');
    size(ClassUnicode::new([ClassUnicodeRange::new(character(low), character(high))]), ignore_case)
}

pub(super) fn is_group_name(name: &str) -> bool {
    static ALLOWED: LazyLock<ClassUnicode> =
        LazyLock::new(|| class(r"[[\pL\p{Nl}\p{Mn}\p{Mc}\p{Nd}\p{Pc}]&&\p{age=15.1}]"));
    let allowed = |character: char| ALLOWED.iter().any(|range| (range.start()..=range.end()).contains(&character));
    !name.is_empty() && name.chars().all(allowed)
}

fn class(pattern: &str) -> ClassUnicode {
    match regex_syntax::parse(pattern).map(|hir| hir.into_kind()) {
        Ok(HirKind::Class(Class::Unicode(class))) => class,
        // A class of one character is parsed as a literal.
        _ => ClassUnicode::empty(),
    }
}

/// The larger of the class and its negation, at one instruction for each byte range and each alternative. RE2 needs
/// fewer, as it shares common bytes.
fn size(mut class: ClassUnicode, ignore_case: bool) -> u64 {
    let instructions = |class: &ClassUnicode| -> u64 {
        let sequences = class.iter().flat_map(|range| Utf8Sequences::new(range.start(), range.end()));
        sequences.map(|sequence| sequence.len() as u64 + 1).sum()
    };
    if ignore_case {
        class.case_fold_simple();
    }
    let plain = instructions(&class);
    class.negate();
    plain.max(instructions(&class)).max(RANGE_SIZE)
}
