//! `portico migrate`, with requests through what it prints.

mod fuzz;
mod ingress;
mod istio;
mod openshift;

pub use crate::support::*;

struct Migrated {
    code: i32,
    notes: String,
    /// With the listeners on the tests' ports.
    objects: Vec<Value>,
}

fn migrate(input: &str, beside: &[Value]) -> Migrated {
    let outcome =
        finish(portico().args(["migrate", "-f", "-", "-o", "json"]), format!("{input}\n{}", documents(beside)));
    let list: Value = serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    let mut objects = list["items"].as_array().unwrap().clone();
    for listener in objects.iter_mut().filter_map(|it| it.pointer_mut("/spec/listeners")?.as_array_mut()).flatten() {
        listener["port"] = if listener["port"] == 80 { HTTP } else { HTTPS }.into();
    }
    Migrated { code: outcome.code, notes: outcome.stderr, objects }
}

impl Migrated {
    /// Everything in it must be accepted.
    async fn serve(&self, beside: &[Value]) -> Run {
        let objects = [&self.objects, beside].concat();
        let checked = finish(portico().args(["check", "-f", "-"]), documents(&objects));
        assert_eq!(checked.code, 0, "{}{}{}", checked.stdout, checked.stderr, self.notes);
        Run::start(&objects).await
    }
}

/// Converts a list of objects beside the Services that the samples name.
fn convert(objects: &Value) -> portico_migrate::Conversion {
    let options = portico_migrate::Options {
        gateway_class: "portico".into(),
        gateway_namespace: None,
        default_namespace: "default".into(),
        default_certificate: None,
    };
    let services = ["app", "next", "secured"].map(|name| service(name, json!({"ports": [{"port": 80}]})));
    portico_migrate::convert(objects.as_array().into_iter().flatten().cloned().chain(services).collect(), &options)
}

async fn secure(run: &Run, host: &str, path: &str) -> Reply {
    Connection::over(handshake(run.port(HTTPS), host, "http/1.1").await.unwrap()).await.send(request(host, path)).await
}

#[test]
fn input_with_nothing_to_convert_or_that_is_not_yaml_is_refused() {
    for (input, cause) in [
        ("a: [", "<stdin>:1:"),
        ("just text", "expected a Kubernetes object"),
        (&documents(&[plain_gateway()]), "found no Ingress"),
    ] {
        let outcome = finish(portico().args(["migrate", "-f", "-"]), input);
        assert_eq!((outcome.code, &*outcome.stdout), (2, ""), "{outcome:?}");
        assert_contains(&outcome.stderr, cause);
    }
}

#[test]
fn a_misspelt_kind_is_listed() {
    let migrated = migrate(&ingress::SITE.replacen("kind: Ingress", "kind: Ingres", 1), &[]);
    assert_contains(&migrated.notes, "lost: Ingres /shop: kind: this kind is not converted");
}

/// Every field of the other tests' sources in turn gets a value of the wrong shape, or an odd text.
#[test]
fn no_value_makes_a_conversion_panic_and_an_unknown_field_is_always_listed() {
    fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
        let escaped = value.as_object().into_iter().flatten().map(|(name, field)| (name.replace('/', "~1"), field));
        let indexed = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
        escaped.chain(indexed).for_each(|(name, child)| pointers(child, format!("{at}/{name}"), all));
        all.push(at);
    }
    let odd = [
        json!(null),
        json!(-1),
        json!(1e30),
        json!([[]]),
        json!({"a": 1}),
        json!(""),
        json!("é(\u{0}$1://:/"),
        json!("é".repeat(300)),
    ];
    for source in [ingress::SITE, openshift::SITE, istio::SITE] {
        let objects = json!(serde_saphyr::from_multiple::<Value>(source).unwrap());
        let mut all = Vec::new();
        pointers(&objects, String::new(), &mut all);
        for pointer in all.iter().filter(|pointer| !pointer.is_empty()) {
            let mut changed = objects.clone();
            let is_part = pointer.contains("/spec") && !pointer.contains("/tls/0") && !pointer.contains("/selector");
            // What is lost whole needs no further note.
            let is_part = is_part && !pointer.contains("/withoutHeaders");
            if let Some(fields) = changed.pointer_mut(pointer).unwrap().as_object_mut().filter(|_| is_part) {
                fields.insert("novelty".into(), json!([1]));
                assert_ne!(convert(&changed).notes, convert(&objects).notes, "{pointer}");
            }
            for value in &odd {
                *changed.pointer_mut(pointer).unwrap() = value.clone();
                convert(&changed);
            }
        }
    }
}
