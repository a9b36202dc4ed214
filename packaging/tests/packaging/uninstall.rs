//! Which installation `portico uninstall` takes its flags to mean.

use portico_crds::CONTROLLER_NAME;
use portico_packaging::uninstall::choose;

fn chosen(namespace: Option<&str>, name: Option<&str>) -> String {
    let known = [("operators", CONTROLLER_NAME), ("second", "example.com/second")];
    match choose(&known.map(|(home, name)| (home.to_owned(), name.to_owned())), namespace, name) {
        Ok((home, name)) => format!("{name} in {}", home.as_deref().unwrap_or("none")),
        Err(error) => error.to_string(),
    }
}

#[test]
fn either_flag_finds_the_other() {
    assert_eq!(chosen(None, None), format!("{CONTROLLER_NAME} in operators"));
    assert_eq!(chosen(Some("second"), None), "example.com/second in second");
    assert_eq!(chosen(None, Some("example.com/second")), "example.com/second in second");
    assert_eq!(chosen(Some("gone"), Some("example.com/gone")), "example.com/gone in gone");
}

#[test]
fn a_mistyped_namespace_never_falls_back_on_the_default_installation() {
    assert!(chosen(Some("secnd"), None).contains("has no installation"));
    assert!(chosen(Some("portico-system"), None).contains("is installed in namespace operators"));
    assert!(chosen(Some("second"), Some(CONTROLLER_NAME)).contains("has the controller name example.com/second"));
}
