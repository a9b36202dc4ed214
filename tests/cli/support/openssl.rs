//! Certificates and keys made by the program that most people make theirs with.

use std::process::Command;

use tempfile::TempDir;

pub const P256: &str = "-algorithm EC -pkeyopt ec_paramgen_curve:P-256";

/// A folder with a root authority, `root.crt`, and an intermediate one, `issuer.crt`.
pub struct Pki(TempDir);

impl Pki {
    pub fn new() -> Self {
        let pki = Self(TempDir::new().unwrap());
        pki.run(&format!("genpkey {P256} -out root.key"));
        pki.run("req -x509 -key root.key -subj /CN=root -out root.crt");
        pki.run(&format!("genpkey {P256} -out issuer.key"));
        pki.run("req -x509 -key issuer.key -subj /CN=issuer -CA root.crt -CAkey root.key -out issuer.crt");
        pki
    }

    /// Runs `openssl` in the folder, and gives its output.
    pub fn run(&self, arguments: &str) -> Vec<u8> {
        let output =
            Command::new(super::tool("openssl")).args(arguments.split_whitespace()).current_dir(self.0.path()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "openssl {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Makes `NAME.key` and `NAME.crt`, and gives the certificate and the key.
    pub fn leaf(&self, name: &str, key_options: &str, subject: &str, extensions: &str) -> (String, String) {
        self.run(&format!("genpkey {key_options} -out {name}.key"));
        self.run(&format!("req -new -key {name}.key -subj {subject} -out {name}.csr"));
        self.write("extensions", extensions);
        let extensions = if extensions.is_empty() { "" } else { "-extfile extensions" };
        self.run(&format!("x509 -req -in {name}.csr -CA issuer.crt -CAkey issuer.key {extensions} -out {name}.crt"));
        (self.read(&format!("{name}.crt")), self.read(&format!("{name}.key")))
    }

    /// A P-256 certificate for `example.com` and `*.example.com`.
    pub fn usual_leaf(&self, name: &str) -> (String, String) {
        self.leaf(name, P256, "/CN=example.com", "subjectAltName=DNS:example.com,DNS:*.example.com")
    }

    pub fn server_config(&self, name: &str) -> rustls::ServerConfig {
        let chain = vec![self.der(name).into(), self.der("issuer").into()];
        let key = self.run(&format!("pkey -in {name}.key -outform DER")).try_into().unwrap();
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap()
    }

    pub fn der(&self, name: &str) -> Vec<u8> {
        self.run(&format!("x509 -in {name}.crt -outform DER"))
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.0.path().join(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.0.path().join(file), text).unwrap();
    }
}
