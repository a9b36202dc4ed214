//! A real BIND on the loopback address, and `dig` and `nsupdate` to look at it from outside.

use std::{
    net::{SocketAddr, TcpListener, UdpSocket},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use portico_dns::{Connection, HttpSettings, Name, Provider, providers::rfc2136};
use tempfile::TempDir;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

pub const KEY_NAME: &str = "portico";
pub const SECRET: &str = "dGhpcyBrZXkgb3BlbnMgb25seSBhIHRlc3Qgem9uZSE=";
/// A key that BIND knows, but that may neither update nor transfer.
pub const POWERLESS_KEY_NAME: &str = "powerless";

pub fn tool(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.tools/bin").join(name);
    assert!(path.exists(), "{name} is missing: run `make tools`");
    path
}

/// What `dig` prints for `arguments`, with runs of blanks made one.
pub async fn dig(server: SocketAddr, arguments: &str) -> String {
    let mut command = Command::new(tool("dig"));
    command.args(["-r", &format!("@{}", server.ip()), "-p", &server.port().to_string(), "+norecurse", "+time=10"]);
    let output = command.args(arguments.split(' ')).output().await.unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect::<Vec<_>>().join("\n")
}

pub struct Bind {
    pub address: SocketAddr,
    pub zone: Name,
    process: Child,
    _folder: TempDir,
}

impl Bind {
    /// Serves `zone`, empty but for its SOA and NS records.
    pub async fn start(zone: &str) -> Self {
        let deadline = Instant::now() + Duration::from_secs(120);
        let mut bind = Self::spawn(zone);
        // The zone answers before it is ready for updates, so only an update shows that start-up is over.
        while !bind.try_update(&format!("update delete _start.{zone}")).await {
            assert!(Instant::now() < deadline, "named did not start");
            if bind.process.try_wait().unwrap().is_some() {
                bind = Self::spawn(zone);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        bind
    }

    fn spawn(zone: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let free = std::iter::repeat_with(|| TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
        let address = free.into_iter().find(|address| UdpSocket::bind(address).is_ok()).unwrap();
        let (path, port) = (folder.path().display(), address.port());
        let configuration = format!(
            r#"
            key {KEY_NAME} {{ algorithm hmac-sha256; secret "{SECRET}"; }};
            key {POWERLESS_KEY_NAME} {{ algorithm hmac-sha512; secret "{SECRET}"; }};
            key person {{ algorithm hmac-sha256; secret "{SECRET}"; }};
            controls {{ }};
            options {{
                directory "{path}"; pid-file none; session-keyfile none; reuseport no;
                listen-on port {port} {{ 127.0.0.1; }}; listen-on-v6 {{ none; }};
                recursion no; notify no; dnssec-validation no;
            }};
            zone "{zone}" {{
                type primary; file "zone"; allow-transfer {{ key {KEY_NAME}; }};
                update-policy {{ deny {KEY_NAME} name forbidden.{zone} ANY; grant person zonesub ANY;
                                 grant {KEY_NAME} zonesub A AAAA CNAME TXT; }};
            }};"#
        );
        std::fs::write(folder.path().join("named.conf"), configuration).unwrap();
        let records = "$TTL 300\n@ SOA localhost. hostmaster 1 3600 600 86400 30\n@ NS localhost.\n";
        std::fs::write(folder.path().join("zone"), records).unwrap();
        let mut named = Command::new(tool("named"));
        named.args(["-g", "-n", "1", "-c"]).arg(folder.path().join("named.conf"));
        let process = named.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
        Self { address, zone: zone.parse().unwrap(), process, _folder: folder }
    }

    pub fn settings(&self) -> rfc2136::Settings {
        let server = self.address.to_string();
        rfc2136::Settings { server, key_name: KEY_NAME.into(), algorithm: "hmac-sha256".into() }
    }

    pub fn connection(&self, secret: &str) -> Connection {
        let credentials = [("secret", secret)].into_iter().collect();
        Connection { domain: self.zone.clone(), private: false, credentials, http: HttpSettings::default() }
    }

    pub async fn provider(&self) -> Arc<dyn Provider> {
        rfc2136::connect(&self.settings(), &self.connection(SECRET)).await.unwrap()
    }

    /// Edits the zone as a person would, with `nsupdate`.
    pub async fn update(&self, commands: &str) {
        assert!(self.try_update(commands).await, "nsupdate failed: {commands}");
    }

    async fn try_update(&self, commands: &str) -> bool {
        let mut nsupdate = Command::new(tool("nsupdate"));
        nsupdate.args(["-v", "-y", &format!("hmac-sha256:person:{SECRET}")]);
        let mut child = nsupdate.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let script = format!("server 127.0.0.1 {}\nzone {}\n{commands}\nsend\n", self.address.port(), self.zone);
        child.stdin.take().unwrap().write_all(script.as_bytes()).await.unwrap();
        child.wait().await.unwrap().success()
    }

    /// The values that `dig` finds for a question such as `www.example.com A`, sorted.
    pub async fn lookup(&self, question: &str) -> Vec<String> {
        let mut values: Vec<_> =
            dig(self.address, &format!("+short {question}")).await.lines().map(Into::into).collect();
        values.sort();
        values
    }
}
