//! Releases of Linux from kernel.org, checked against their maintainer's signature.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::workstation::tool::{Tool, command, script};

/// The signature is of the tarball before compression. `$1` is the tarball.
const VERIFY: &str = r#"
    gpg --homedir . --dearmor < key > keyring
    xz --decompress --stdout "$1" | gpgv --homedir . --status-fd 1 --keyring ./keyring signature -
"#;

pub struct Upstream<'a> {
    releases: &'a str,
    keys: &'a str,
    /// A fingerprint. Only it is trusted; the key and the tarball may come from anyone.
    signer: &'a str,
}

pub const KERNEL_ORG: Upstream = Upstream {
    releases: "https://cdn.kernel.org/pub/linux/kernel/v6.x",
    keys: "https://git.kernel.org/pub/scm/docs/kernel/pgpkeys.git/plain/keys",
    // The maintainer of the stable releases, as https://www.kernel.org/signature.html lists him.
    signer: "647F28654894E3BD457199BE38DBBDC86092693E",
};

impl Upstream<'_> {
    /// Writes the source of `release`, such as `6.12.9`, to `tarball`.
    pub fn fetch(&self, release: &str, tarball: &Path) -> Result<()> {
        const KEY_ID_DIGITS: usize = 16;

        let (dir, stem) = (tempfile::tempdir()?, format!("linux-{release}"));
        let id = &self.signer[self.signer.len() - KEY_ID_DIGITS..];
        download(&format!("{}/{id}.asc", self.keys), &dir.path().join("key"))?;
        let url = format!("{}/{stem}.tar", self.releases);
        download(&format!("{url}.sign"), &dir.path().join("signature"))?;
        download(&format!("{url}.xz"), tarball)?;

        let forged = || format!("{url}.xz is not signed by Linux's maintainer");
        let status = script(VERIFY).arg(tarball).current_dir(&dir).run();
        let status = status.with_context(forged)?;
        let mut valid = (status.lines()).filter(|line| line.starts_with("[GNUPG:] VALIDSIG "));
        ensure!(valid.any(|line| line.ends_with(self.signer)), forged());

        // An older release has a good signature too.
        let mut list = command("tar");
        list.args(["--list", "--occurrence", "--file"]).arg(tarball);
        let listed = list.arg(format!("{stem}/COPYING")).run().map(drop);
        listed.with_context(|| format!("{url}.xz holds another release"))
    }
}

fn download(url: &str, to: &Path) -> Result<()> {
    let mut curl = command("curl");
    curl.args(["--fail", "--location", "--silent", "--show-error"]);
    curl.args(["--speed-time", "60", "--connect-timeout", "60", "--output"]);
    let fetched = curl.arg(to).arg(url).run().map(drop);
    fetched.with_context(|| format!("cannot fetch {url}"))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::path::PathBuf;
    use std::{fs, thread};

    use super::*;

    /// Signs 6.12.1 properly and spoils the others, and prints the maintainer's fingerprint.
    const PUBLISH: &str = r#"
        export GNUPGHOME=$PWD
        trap 'gpgconf --kill gpg-agent' EXIT
        for name in maintainer stranger; do
            gpg --batch --passphrase '' --quick-generate-key $name ed25519 sign
        done
        key=$(gpg --with-colons --list-keys maintainer | awk -F : '/^fpr/ { print $10 }')
        gpg --armor --export > "$(echo $key | cut -c 25-).asc"
        for n in 1 2 3; do
            mkdir linux-6.12.$n && echo GPL > linux-6.12.$n/COPYING
            tar -cf linux-6.12.$n.tar linux-6.12.$n
        done
        sign() { gpg --armor --local-user $1 --output $2.sign --detach-sign $2; }
        sign maintainer linux-6.12.1.tar
        sign maintainer linux-6.12.2.tar
        sign stranger linux-6.12.3.tar
        sed -i s/GPL/BSD/ linux-6.12.2.tar
        xz *.tar
        for end in xz sign; do cp linux-6.12.1.tar.$end linux-6.12.4.tar.$end; done
        printf %s $key
    "#;

    fn serve(dir: PathBuf) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let name = request[0].split([' ', '/']).nth(2).unwrap();
                let answer = match fs::read(dir.join(name)) {
                    Ok(body) => [b"HTTP/1.0 200 OK\r\n\r\n".into(), body].concat(),
                    Err(_) => b"HTTP/1.0 404 Not Found\r\n\r\n".into(),
                };
                client.write_all(&answer).unwrap();
            }
        });
        url
    }

    #[test]
    fn only_the_release_that_the_maintainer_signed_is_taken() {
        let dir = tempfile::tempdir().unwrap();
        let signer = script(PUBLISH).current_dir(&dir).run().unwrap();
        let url = serve(dir.path().into());
        let mirror = Upstream {
            releases: &url,
            keys: &url,
            signer: &signer,
        };
        let fetch = |release| mirror.fetch(release, &dir.path().join("fetched"));
        fetch("6.12.1").unwrap();
        for (release, refusal) in [
            ("6.12.2", "is not signed"),
            ("6.12.3", "is not signed"),
            ("6.12.4", "holds another release"),
            ("6.12.5", "cannot fetch"),
        ] {
            let error = fetch(release).unwrap_err().to_string();
            assert!(error.contains(refusal), "{release}: {error}");
        }
    }
}
