//! Random edits reach Envoy under load. No request may fare worse on the way than both before and after.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use portico_fuzz::Fuzzer;
use portico_routing::Kind;
use portico_routing::api::Object;
use serde_json::{Value, json};

use crate::client::*;
use crate::rig::*;
use crate::support::*;

const EDITS: usize = 15;
const ROUTES: usize = 6;
const HOSTS: [&str; 3] = ["a.example.com", "b.example.com", "other.example.com"];
const HOSTNAMES: [Option<&str>; 5] = [None, Some("*.example.com"), Some(HOSTS[0]), Some(HOSTS[0]), Some(HOSTS[1])];
const PATHS: [&str; 3] = ["/", "/admin", "/api"];
const PORTS: [u16; 3] = [HTTP, OTHER_HTTP, HTTPS];
const BACKENDS: [&str; 2] = ["blue", "green"];
const GUARDS: [Option<Guard>; 7] = [
    None,
    None,
    Some(Guard::Password),
    Some(Guard::SlowAuthorizer),
    Some(Guard::SlowAuthorizer),
    Some(Guard::Login(0)),
    Some(Guard::Login(1)),
];
const RULES: [Rules; 5] =
    [Rules::Plain, Rules::Plain, Rules::Sticky, Rules::StickyBeforeAnother, Rules::StickyAfterAnother];
const REFUSALS: [&str; 3] = ["401", "403", "302"];

/// A sticky route may have a second rule, for the next path and the other backend.
#[derive(Clone, Copy, Debug)]
enum Rules {
    Plain,
    Sticky,
    StickyBeforeAnother,
    StickyAfterAnother,
}

fn other_backend(backend: &str) -> &'static str {
    if backend == BACKENDS[0] { BACKENDS[1] } else { BACKENDS[0] }
}

#[derive(Clone, Debug)]
struct Route {
    hostname: Option<&'static str>,
    path: &'static str,
    backend: &'static str,
    rules: Rules,
    guard: Option<Guard>,
    probe_timeout: Option<&'static str>,
}

impl Route {
    fn random(fuzzer: &mut Fuzzer) -> Self {
        Self {
            hostname: *fuzzer.pick(&HOSTNAMES),
            path: fuzzer.pick::<&str>(&PATHS),
            backend: fuzzer.pick::<&str>(&BACKENDS),
            rules: *fuzzer.pick(&RULES),
            guard: *fuzzer.pick(&GUARDS),
            probe_timeout: *fuzzer.pick(&[None, None, None, Some("9s"), Some("10s")]),
        }
    }

    fn object(&self, name: &str) -> Object {
        let next_path = PATHS.into_iter().cycle().skip_while(|path| *path != self.path).nth(1).unwrap();
        let (own, another) =
            (sticky_rule(self.path, self.backend), sticky_rule(next_path, other_backend(self.backend)));
        let rules = match self.rules {
            Rules::Plain => return path_route(name, self.hostname, self.path, self.backend),
            Rules::Sticky => vec![own],
            Rules::StickyBeforeAnother => vec![own, another],
            Rules::StickyAfterAnother => vec![another, own],
        };
        let hostnames = Vec::from_iter(self.hostname);
        object(Kind::HttpRoute, name, json!({"parentRefs": [{"name": "edge"}], "hostnames": hostnames, "rules": rules}))
    }
}

#[derive(Clone, Debug)]
struct Scene {
    listeners: BTreeSet<(u16, Option<&'static str>)>,
    routes: BTreeMap<usize, Route>,
    /// Changes the backends' endpoints.
    generation: usize,
}

impl Scene {
    fn random(fuzzer: &mut Fuzzer) -> Self {
        let routes = (0..ROUTES).map(|number| (number, Route::random(fuzzer))).collect();
        Self { listeners: [(HTTP, None), (HTTPS, None)].into(), routes, generation: 0 }
    }

    fn edit(&mut self, fuzzer: &mut Fuzzer) {
        let (number, other) = (fuzzer.random.usize(..ROUTES), Route::random(fuzzer));
        match (fuzzer.random.u8(..15), self.routes.get_mut(&number)) {
            (0..3, _) => {
                let listener = (*fuzzer.pick(&PORTS), *fuzzer.pick(&[None, None, HOSTNAMES[1], HOSTNAMES[2]]));
                if self.listeners.len() == 1 || !self.listeners.remove(&listener) {
                    self.listeners.insert(listener);
                }
            }
            (3, _) => self.generation += 1,
            (_, None) => {
                self.routes.insert(number, other);
            }
            (4, _) => {
                self.routes.remove(&number);
            }
            (5..8, Some(route)) => route.hostname = other.hostname,
            (8, Some(route)) => route.path = other.path,
            (9, Some(route)) => route.guard = other.guard,
            (10, Some(route)) => route.probe_timeout = other.probe_timeout,
            (11..14, Some(route)) => route.rules = other.rules,
            (_, Some(route)) => route.backend = other_backend(route.backend),
        }
    }

    fn objects(&self, backends: &[Vec<Object>]) -> Vec<Object> {
        let listener = |(port, hostname): &(u16, Option<&str>)| {
            let name = format!("{port}-{}", hostname.unwrap_or("all").replace('*', "any"));
            if *port == HTTPS {
                https(&name, *hostname)
            } else {
                json!({"name": name, "protocol": "HTTP", "port": port, "hostname": hostname})
            }
        };
        let mut objects = backends[self.generation % backends.len()].clone();
        objects.extend(gateway(Value::from_iter(self.listeners.iter().map(listener))));
        objects.push(manifest(Kind::Secret, "tls", CERTIFICATE.clone()));
        for (number, route) in &self.routes {
            let name = format!("r{number}");
            objects.push(route.object(&name));
            objects.extend(route.guard.map(|guard| guard.on(&name)));
            objects.extend(route.probe_timeout.map(|timeout| health_check(&name, timeout)));
        }
        objects
    }

    /// The hostname of the listener that takes the request.
    fn listener_of(&self, request: Request) -> Option<Option<&'static str>> {
        let closest_first = [Some(request.host), HOSTNAMES[1], None];
        closest_first.into_iter().find(|hostname| self.listeners.contains(&(request.port, *hostname)))
    }
}

type Answers = BTreeMap<Request, String>;

fn all_requests() -> Vec<Request> {
    let mut requests = Vec::new();
    for port in PORTS {
        for host in HOSTS {
            for path in PATHS {
                requests.extend([get(port, host, path), get(port, host, path).with_password()]);
            }
        }
    }
    requests
}

/// Envoy acknowledges a change a moment before its worker has it, so this asks until the answers repeat.
async fn settled_answers(rig: &Rig) -> Answers {
    let mut previous = Answers::new();
    loop {
        let asking = all_requests().into_iter().map(async |request| (request, request.send(rig.address).await));
        let answers = Answers::from_iter(futures::future::join_all(asking).await);
        if answers == previous {
            return answers;
        }
        previous = answers;
    }
}

fn is_acceptable(answer: &str, before: &str, after: &str) -> bool {
    let works = |answer: &str| BACKENDS.contains(&answer) || REFUSALS.contains(&answer);
    if answer == before || answer == after {
        return true;
    }
    !(BACKENDS.contains(&answer) || (works(before) && works(after)))
}

async fn deliver(rig: &mut Rig, objects: &[Object], fuzzer: &mut Fuzzer) -> &'static str {
    match fuzzer.random.u8(..6) {
        0 => {
            rig.apply_while_away(objects).await;
            "while the proxy was away"
        }
        1 => {
            rig.publish(objects);
            tokio::time::sleep(Duration::from_millis(fuzzer.random.u64(..60))).await;
            rig.cut_link().await;
            rig.restore_link();
            rig.in_sync().await;
            "over a link that broke"
        }
        _ => {
            rig.apply(objects).await;
            "over an open stream"
        }
    }
}

async fn run_case(fuzzer: &mut Fuzzer) {
    let backends = [backends().await, backends().await];
    let mut scene = Scene::random(fuzzer);
    let mut rig = Rig::start(&scene.objects(&backends)).await;
    let mut before = settled_answers(&rig).await;

    for step in 0..EDITS {
        let earlier = scene.clone();
        for _ in 0..fuzzer.random.usize(1..=4) {
            scene.edit(fuzzer);
        }
        let load = Load::start(rig.address, &all_requests()).await;
        let way = deliver(&mut rig, &scene.objects(&backends), fuzzer).await;
        let seen = load.finish().await;
        let after = settled_answers(&rig).await;

        for (request, answers) in seen {
            // The specification sends a connection away whose name has gone to another listener.
            let has_moved = request.port == HTTPS && earlier.listener_of(request) != scene.listener_of(request);
            let (before, after) = (&before[&request], &after[&request]);
            for answer in answers {
                assert!(
                    is_acceptable(&answer, before, after) || (has_moved && answer == "421"),
                    "{request:?} got {answer} between {before} and {after}, in edit {step} {way}\n\
                     from {earlier:#?}\nto {scene:#?}"
                );
            }
        }
        before = after;
    }

    // A new proxy serves nothing but what it ends up with, and that is what the edits have led the old one to.
    rig.stop_envoy().await;
    let load = Load::start(rig.address, &all_requests()).await;
    rig.start_envoy().await;
    assert_eq!(settled_answers(&rig).await, before, "{scene:#?}");
    for (request, answers) in load.finish().await {
        let is_final = |answer: &String| answer == NO_ANSWER || *answer == before[&request];
        assert!(answers.iter().all(is_final), "a new proxy answered {request:?} with {answers:?} in {scene:#?}");
    }
}

#[test]
fn fuzz_edits_open_no_protected_route_and_fail_no_working_one() {
    for mut fuzzer in portico_fuzz::cases(2) {
        // The case's servers end with its runtime.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(run_case(&mut fuzzer));
    }
}
