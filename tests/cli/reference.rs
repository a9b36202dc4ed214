//! Random routes and requests get the same answer from real Envoy as from a plain reading of the specification,
//! and as from `portico explain`.

use std::cmp::Reverse;

use fastrand::Rng;

use crate::support::*;

const PATTERNS: [&str; 6] = ["a.test", "b.a.test", "c.b.a.test", "*.test", "*.a.test", "*.b.a.test"];
const HOSTS: [&str; 7] = ["a.test", "b.a.test", "c.b.a.test", "x.test", "x.a.test", "x.b.a.test", "other"];
const PATHS: [&str; 8] = ["/", "/a", "/a/", "/ab", "/A", "/a/b", "/a/b/c", "/b"];
const METHODS: [&str; 2] = ["GET", "POST"];
const NAMES: [&str; 2] = ["x", "y"];
const VALUES: [&str; 3] = ["1", "12", "2"];

/// A regular expression, and the same test in Rust.
type Pattern = (&'static str, fn(&str) -> bool);
const PATH_PATTERNS: [Pattern; 2] =
    [("/a.+", |path| path.starts_with("/a") && path.len() > 2), ("/[ab]", |path| matches!(path, "/a" | "/b"))];
const VALUE_PATTERN: Pattern = ("1.*", |value| value.starts_with('1'));

struct World {
    /// Each one's hostname.
    listeners: Vec<Option<&'static str>>,
    routes: Vec<Route>,
}

struct Route {
    name: String,
    year: u32,
    listener: Option<usize>,
    hostnames: Vec<&'static str>,
    /// Each rule's matches.
    rules: Vec<Vec<Match>>,
}

struct Match {
    path: (&'static str, &'static str),
    method: Option<&'static str>,
    headers: Pairs,
    query: Pairs,
}

type Pairs = Vec<(&'static str, &'static str)>;

#[derive(Debug)]
struct Request {
    host: &'static str,
    path: &'static str,
    method: &'static str,
    headers: Pairs,
    query: Pairs,
}

fn covers(pattern: &str, host: &str) -> bool {
    pattern.strip_prefix('*').map_or(pattern == host, |suffix| host.ends_with(suffix))
}

fn specificity(pattern: &str) -> (bool, usize) {
    (!pattern.starts_with('*'), pattern.len())
}

impl World {
    /// The rule that must answer, as `route/index`.
    fn expected(&self, request: &Request) -> Option<String> {
        let patterns = self.listeners.iter().map(|hostname| hostname.unwrap_or("*")).enumerate();
        let (listener, narrowest) = patterns
            .filter(|(_, pattern)| covers(pattern, request.host))
            .max_by_key(|(_, pattern)| specificity(pattern))?;
        let mut candidates = Vec::new();
        for route in self.routes.iter().filter(|route| route.listener.is_none_or(|only| only == listener)) {
            let hostnames = if route.hostnames.is_empty() { &[narrowest][..] } else { &route.hostnames };
            let matching = hostnames.iter().filter(|pattern| covers(pattern, request.host));
            let Some(hostname) = matching.map(|pattern| specificity(pattern)).max() else { continue };
            for (index, matches) in route.rules.iter().enumerate() {
                for rank in matches.iter().filter_map(|condition| condition.rank(request)) {
                    candidates.push((Reverse((hostname, rank)), route.year, &route.name, index));
                }
            }
        }
        candidates.into_iter().min().map(|(_, _, name, index)| format!("{name}/{index}"))
    }
}

impl Match {
    /// `None` if it does not match. The specification leaves the place of regular expressions to us.
    fn rank(&self, request: &Request) -> Option<((u8, usize), bool, usize, usize)> {
        let path = match self.path {
            ("Exact", path) => (request.path == path).then_some((2, 0)),
            ("PathPrefix", prefix) => {
                let prefix = prefix.trim_end_matches('/');
                let rest = request.path.strip_prefix(prefix)?;
                (rest.is_empty() || rest.starts_with('/')).then_some((0, prefix.len()))
            }
            (_, pattern) => PATH_PATTERNS
                .iter()
                .any(|(text, test)| *text == pattern && test(request.path))
                .then_some((1, pattern.len())),
        }?;
        let all_in = |wanted: &Pairs, given: &Pairs| {
            let fits = |wanted: &str, given: &str| {
                if wanted == VALUE_PATTERN.0 { VALUE_PATTERN.1(given) } else { wanted == given }
            };
            wanted.iter().all(|wanted| given.iter().any(|given| wanted.0 == given.0 && fits(wanted.1, given.1)))
        };
        (self.method.is_none_or(|method| method == request.method)
            && all_in(&self.headers, &request.headers)
            && all_in(&self.query, &request.query))
        .then_some((path, self.method.is_some(), self.headers.len(), self.query.len()))
    }
}

/// Each item with a chance of one in `odds`.
fn some<T>(random: &mut Rng, odds: u8, items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().filter(|_| random.u8(..odds) == 0).collect()
}

fn pairs(random: &mut Rng, odds: u8, values: &[&'static str]) -> Pairs {
    some(random, odds, NAMES).into_iter().map(|name| (name, *random.choice(values).unwrap())).collect()
}

fn random_match(random: &mut Rng) -> Match {
    let path = match random.u8(..6) {
        0 => ("Exact", random.choice(PATHS).unwrap()),
        1 => ("RegularExpression", random.choice(PATH_PATTERNS).unwrap().0),
        _ => ("PathPrefix", random.choice(PATHS).unwrap()),
    };
    let values = ["1", "2", VALUE_PATTERN.0];
    Match {
        path,
        method: some(random, 8, METHODS).pop(),
        headers: pairs(random, 6, &values),
        query: pairs(random, 6, &values),
    }
}

fn random_world(random: &mut Rng) -> World {
    let mut listeners = some(random, 4, PATTERNS.map(Some));
    if listeners.is_empty() || random.bool() {
        listeners.push(None);
    }
    let route = |index| Route {
        name: format!("r{index}"),
        year: random.u32(2020..2023),
        listener: some(random, 8, 0..listeners.len()).pop(),
        hostnames: some(random, 5, PATTERNS),
        rules: (0..random.usize(1..4))
            .map(|_| (0..random.usize(1..3)).map(|_| random_match(random)).collect())
            .collect(),
    };
    World { routes: (0..12).map(route).collect(), listeners }
}

fn manifests(world: &World) -> Value {
    let conditions = |pairs: &Pairs| -> Value {
        let kind = |value| if value == VALUE_PATTERN.0 { "RegularExpression" } else { "Exact" };
        pairs.iter().map(|&(name, value)| json!({"type": kind(value), "name": name, "value": value})).collect()
    };
    let condition = |Match { path, method, headers, query }: &Match| {
        let path = json!({"type": path.0, "value": path.1});
        json!({"path": path, "method": method, "headers": conditions(headers), "queryParams": conditions(query)})
    };
    let listeners =
        world.listeners.iter().enumerate().map(|(index, hostname)| http_listener(&format!("l{index}"), *hostname));
    let routes = world.routes.iter().map(|spec| {
        let rules = spec.rules.iter().enumerate().map(|(index, matches)| {
            let tag = json!({"set": [{"name": "x-rule", "value": format!("{}/{index}", spec.name)}]});
            let tagged = with(rule("/", "app"), "filters", [filter("RequestHeaderModifier", tag)]);
            with(tagged, "matches", matches.iter().map(condition).collect::<Value>())
        });
        let mut object = route(&spec.name, &spec.hostnames, rules.collect::<Value>());
        object["metadata"]["creationTimestamp"] = format!("{}-01-01T00:00:00Z", spec.year).into();
        object["spec"]["parentRefs"][0]["sectionName"] = spec.listener.map(|index| format!("l{index}")).into();
        object
    });
    list(routes.chain([gateway(listeners.collect::<Value>())]).collect::<Value>())
}

/// The winning rule, as the command itself reports it.
fn explained(world: &World, asked: &Request, target: &str) -> Value {
    let mut command = portico();
    command.args(["explain", &format!("{}:{HTTP}{target}", asked.host), "-X", asked.method, "-o", "json", "-f", "-"]);
    command.args(asked.headers.iter().map(|(name, value)| format!("--header={name}: {value}")));
    serde_json::from_str::<Value>(&finish(&mut command, documents(&[manifests(world)])).stdout).unwrap()["rule"].take()
}

/// One Envoy goes through all the worlds, so each is also a test of the change from the one before.
#[tokio::test]
async fn envoy_answers_as_the_reference_matcher_does() {
    let app = backend("app").await;
    let mut run = Run::start(&[plain_gateway()]).await;
    let (mut matched, mut hidden) = (0, 0);
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let world = random_world(random);
        run.apply(&[manifests(&world), app.clone()]).await;
        let engine = engine(&[manifests(&world), app.clone()]);
        let shadowed: Vec<_> =
            engine.shadowed_rules().iter().map(|it| format!("{}/{}", it.route.key.name(), it.rule)).collect();
        hidden += shadowed.len();
        let mut connection = Connection::plain(run.port(HTTP)).await;
        for count in 0..200 {
            let asked = Request {
                host: random.choice(HOSTS).unwrap(),
                path: random.choice(PATHS).unwrap(),
                method: random.choice(METHODS).unwrap(),
                headers: pairs(random, 2, &VALUES),
                query: pairs(random, 2, &VALUES),
            };
            let host = if random.u8(..4) == 0 { asked.host.to_uppercase() } else { asked.host.to_owned() };
            let host = host + random.choice(["", "", ".", ":80", ".:8080"]).unwrap();
            let query: String = asked.query.iter().map(|(name, value)| format!("&{name}={value}")).collect();
            let target = asked.path.to_owned() + &query.replacen('&', "?", 1);
            let sent =
                asked.headers.iter().fold(request(&host, &target), |sent, (name, value)| sent.header(*name, *value));

            let reply = connection.send(sent.method(asked.method)).await;

            let expected = world.expected(&asked);
            let answer = reply.seen["headers"]["x-rule"].as_str().map_or(reply.status.to_string(), str::to_owned);
            assert_eq!(
                answer,
                expected.as_deref().unwrap_or("404"),
                "seed {seed}, {host}, {asked:?}\n{}",
                manifests(&world)
            );
            let context = format!("seed {seed}, {host}, {asked:?}");
            assert_eq!(traced(&engine, asked.method, &host, &target, &asked.headers), expected, "{context}");
            assert!(!shadowed.contains(&answer), "{context}");
            if count == 0 {
                let rule = expected.as_ref().map(|it| format!("httproute/default/{}", it.replace('/', "/rule/")));
                assert_eq!(explained(&world, &asked, &target), json!(rule), "{context}");
            }
            matched += usize::from(expected.is_some());
        }
    }
    assert!((2000..7500).contains(&matched), "the requests are one-sided: {matched} of 8000 matched");
    assert!(hidden > 10, "only {hidden} rules were shadowed");
}
