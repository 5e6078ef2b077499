//! The secret that a client must know to be served over TCP, and the cipher that it keys.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::Aead;
use chacha20poly1305::{ChaCha20Poly1305, Nonce};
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

    /// Each side brings random bytes, so no two connections share a key and none can be replayed.
    pub fn cipher(&self, challenge: &[u8; 16], salt: &[u8]) -> Cipher {
        let mac = self.0.clone().chain_update(challenge).chain_update(salt);
        Cipher(chacha20poly1305::KeyInit::new(&mac.finalize().into_bytes()))
    }
}

/// A connection carries one message of each kind, so the kind serves as the nonce.
#[derive(Clone, Copy)]
pub enum Message {
    Request,
    Answer,
}

/// Encrypts and authenticates the messages of one connection.
pub struct Cipher(ChaCha20Poly1305);

impl Cipher {
    /// Encrypts `text` and encodes it in Base64, since a message is a line.
    pub fn seal(&self, message: Message, text: &[u8]) -> Vec<u8> {
        let sealed = self.0.encrypt(&Nonce::from([message as u8; 12]), text);
        let sealed = sealed.expect("a message is shorter than the cipher's limit of 256 GiB");
        BASE64_STANDARD.encode(sealed).into()
    }

    pub fn open(&self, message: Message, line: &[u8]) -> Result<Vec<u8>> {
        let nonce = Nonce::from([message as u8; 12]);
        let sealed = BASE64_STANDARD.decode(line).unwrap_or_default();
        self.0.decrypt(&nonce, &sealed[..]).ok().context(
            "the secret is wrong, or what answers is not your server; give --secret_file a copy \
             of the server's",
        )
    }
}

pub fn random() -> Result<[u8; 16]> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}
