//! The secret that a client must know to be served over TCP.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use tempfile::NamedTempFile;

use super::address::make_parent;

const SHORTEST: usize = 16;

pub struct Secret(Hmac<Sha256>);

impl Secret {
    pub fn read(path: &Path) -> Result<Self> {
        let file = path.display();
        let text = fs::read_to_string(path).with_context(|| {
            format!("cannot read the secret {file}; give --secret_file a copy of the server's")
        })?;
        ensure!(
            fs::metadata(path)?.permissions().mode() & 0o077 == 0,
            "others can use the secret {file}; run `chmod 600` on it"
        );
        let secret = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            secret.len() >= SHORTEST,
            "the secret in {file} is shorter than {SHORTEST} bytes; delete it, and the server \
             will make one"
        );
        Ok(Self(Hmac::new_from_slice(secret.as_bytes())?))
    }

    pub fn read_or_make(path: &Path) -> Result<Self> {
        let make = || -> Result<()> {
            let mut draft = NamedTempFile::new_in(make_parent(path)?)?;
            writeln!(draft, "{:032x}", u128::from_le_bytes(random()?))?;
            Ok(draft.persist_noclobber(path)?.sync_all()?)
        };
        if !path.exists() {
            make().with_context(|| format!("cannot write the secret {}", path.display()))?;
        }
        Self::read(path)
    }

    pub fn prove(&self, challenge: &[u8], request: &[u8]) -> Vec<u8> {
        let proof = self.mac(challenge, request).finalize();
        proof.into_bytes().to_vec()
    }

    pub fn verify(&self, challenge: &[u8], request: &[u8], proof: &[u8]) -> bool {
        self.mac(challenge, request).verify_slice(proof).is_ok()
    }

    fn mac(&self, challenge: &[u8], request: &[u8]) -> Hmac<Sha256> {
        self.0.clone().chain_update(challenge).chain_update(request)
    }
}

pub fn random() -> io::Result<[u8; 16]> {
    let mut bytes = [0; 16];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(bytes)
}
