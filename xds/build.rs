//! Makes protobuf descriptors from the `.proto` files that `envoy-types` ships, for `json`. It needs no `protoc`.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use prost::Message;
use prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorSet, UninterpretedOption};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PACKAGE: &str = "envoy-types";
const LOCK_FILE: &str = "../Cargo.lock";
const STUB_MANIFEST: &str = r#"
package = { name = "stub", edition = "2024" }
lib = { path = "unused.rs" }
dependencies = { envoy-types = "*" }
workspace = {}
"#;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={LOCK_FILE}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let protos = package_folder(&out)?.join("proto");
    let mut roots = children(&protos)?;
    roots.push(protos.join("cel-spec/proto"));
    let mut collector = Collector { roots, ..Collector::default() };
    for (root, folder) in [("data-plane-api", "envoy"), ("xds", "xds")] {
        collector.add_folder(&protos.join(root), &protos.join(root).join(folder))?;
    }
    fs::write(out.join("descriptors.bin"), collector.set.encode_to_vec())?;
    fs::write(out.join("sensitive.txt"), collector.sensitive.join("\n"))?;
    Ok(())
}

/// Cargo tells a build script nothing of where its dependencies are, so this asks `cargo metadata`.
///
/// For the workspace, that command needs the source of every package, including those that only tests use, and an
/// offline build may lack them. So it is asked about a stub that depends on `envoy-types` alone. A copy of the
/// workspace's lock file holds the stub to the versions that this build has.
fn package_folder(out: &Path) -> Result<PathBuf> {
    let stub = out.join("stub");
    fs::create_dir_all(&stub)?;
    fs::write(stub.join("Cargo.toml"), STUB_MANIFEST)?;
    fs::write(stub.join("Cargo.lock"), fs::read(LOCK_FILE)?)?;
    // It runs in this crate's folder, so the workspace's configuration applies, and with it any vendored sources.
    let output = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version=1", "--offline", "--filter-platform", &env::var("TARGET")?])
        .arg("--manifest-path")
        .arg(stub.join("Cargo.toml"))
        .output()?;
    if !output.status.success() {
        return Err(format!("cannot find {PACKAGE}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let package = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == PACKAGE);
    let folder = package.and_then(|package| Path::new(package["manifest_path"].as_str()?).parent());
    Ok(folder.ok_or_else(|| format!("cargo metadata does not list {PACKAGE}"))?.to_owned())
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

#[derive(Default)]
struct Collector {
    roots: Vec<PathBuf>,
    seen: BTreeSet<String>,
    /// Every file comes after those that it imports.
    set: FileDescriptorSet,
    /// Full names of the fields that Envoy marks as secret.
    sensitive: Vec<String>,
    /// Full names of all messages and enumerations so far.
    types: BTreeSet<String>,
}

impl Collector {
    fn add_folder(&mut self, root: &Path, folder: &Path) -> Result<()> {
        for path in children(folder)? {
            if path.is_dir() {
                self.add_folder(root, &path)?;
            } else if path.extension().is_some_and(|extension| extension == "proto") {
                self.add_file(&path.strip_prefix(root)?.to_string_lossy())?;
            }
        }
        Ok(())
    }

    fn add_file(&mut self, name: &str) -> Result<()> {
        // `prost-reflect` has protobuf's own types built in.
        if name.starts_with("google/protobuf/") || !self.seen.insert(name.to_owned()) {
            return Ok(());
        }
        let path = self.roots.iter().map(|root| root.join(name)).find(|path| path.is_file());
        let source = fs::read_to_string(path.ok_or_else(|| format!("{PACKAGE} lacks {name}"))?)?;
        let mut file = protox_parse::parse(name, &source)?;
        file.dependency.iter().try_for_each(|import| self.add_file(import))?;
        // JSON depends on none of this, and it is most of the size.
        file.source_code_info = None;
        file.options = None;
        file.service.clear();
        file.extension.clear();
        file.enum_type.iter_mut().for_each(strip_enum);
        let package = file.package().to_owned();
        self.declare(&package, &file.message_type, &file.enum_type);
        file.message_type.iter_mut().for_each(|message| self.strip_message(&package, message));
        self.set.file.push(file);
        Ok(())
    }

    fn declare(&mut self, scope: &str, messages: &[DescriptorProto], enumerations: &[EnumDescriptorProto]) {
        self.types.extend(enumerations.iter().map(|enumeration| format!("{scope}.{}", enumeration.name())));
        for message in messages {
            let name = format!("{scope}.{}", message.name());
            self.declare(&name, &message.nested_type, &message.enum_type);
            self.types.insert(name);
        }
    }

    /// In one pool of all files, the package `envoy.extensions.config` would hide `envoy.config` from relative names.
    fn absolute(&self, scope: &str, name: &str) -> Option<String> {
        let scopes = std::iter::successors(Some(scope), |scope| Some(scope.rsplit_once('.')?.0));
        let mut candidates = scopes.map(|scope| format!("{scope}.{name}")).chain([name.to_owned()]);
        candidates.find(|full| self.types.contains(full)).map(|full| format!(".{full}"))
    }

    fn strip_message(&mut self, scope: &str, message: &mut DescriptorProto) {
        let name = format!("{scope}.{}", message.name());
        for field in &mut message.field {
            if let Some(absolute) = field.type_name.as_ref().and_then(|relative| self.absolute(&name, relative)) {
                field.type_name = Some(absolute);
            }
            let options = field.options.take().unwrap_or_default().uninterpreted_option;
            if options.iter().any(|option| is_named(option, "udpa.annotations.sensitive")) {
                self.sensitive.push(format!("{name}.{}", field.name()));
            }
        }
        if let Some(options) = &mut message.options {
            options.uninterpreted_option.retain(|option| is_named(option, "map_entry"));
        }
        message.extension.clear();
        message.oneof_decl.iter_mut().for_each(|oneof| oneof.options = None);
        message.enum_type.iter_mut().for_each(strip_enum);
        message.nested_type.iter_mut().for_each(|nested| self.strip_message(&name, nested));
    }
}

fn strip_enum(enumeration: &mut EnumDescriptorProto) {
    if let Some(options) = &mut enumeration.options {
        options.uninterpreted_option.retain(|option| is_named(option, "allow_alias"));
    }
    enumeration.value.iter_mut().for_each(|value| value.options = None);
}

fn is_named(option: &UninterpretedOption, name: &str) -> bool {
    matches!(&option.name[..], [only] if only.name_part == name)
}
