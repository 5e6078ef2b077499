//! Opening the database: alone, whole, and of a version that we know.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::{Connection, OpenFlags};

use crate::{log, private, time};

pub const NAME: &str = "jobs.db";
const BACKUP: &str = "jobs.previous";
const VERSION: i32 = 1;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"0sim");
/// A server that has just been killed takes a moment to let go.
const LOCK_LIMIT: Duration = Duration::from_secs(2);

/// Whether a file in the database's folder is the database, or one that goes with it.
pub fn is_own_file(name: &str) -> bool {
    [NAME, BACKUP, "jobs.db-journal", "jobs.lock", "jobs.draft"].contains(&name)
}

/// Returns the database, and the lock that keeps other servers out of it.
pub fn open(dir: &Path) -> Result<(Connection, File)> {
    // The database may be a link to a local disk.
    let path = dir.join(NAME).canonicalize().unwrap_or(dir.join(NAME));
    let lock = lock(&path)?;
    if path.symlink_metadata().is_err() {
        create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    }
    let backup = path.with_file_name(BACKUP);
    let (db, version) = connect(&path).with_context(|| {
        let remedy = if backup.exists() {
            format!("move it aside and copy {} in its place", backup.display())
        } else {
            "move it aside to start afresh".into()
        };
        let path = path.display();
        format!("the database {path} is damaged or unreadable, and is left untouched ({remedy})")
    })?;
    ensure!(
        version == VERSION,
        "the database {} has schema version {version}, and this release knows only {VERSION}; \
         run a newer expjobserver",
        path.display()
    );

    // With a rollback journal, all that is committed is in the one file that was just checked.
    // A write-ahead log would drop the commits that follow a damaged block, and say nothing.
    db.execute_batch("PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL")?;
    if db.query_row("SELECT next_id > 0 FROM server", [], |row| row.get(0))? {
        let copy = |draft: &Path| Ok(db.execute("VACUUM INTO ?", [draft.to_str()]).map(drop)?);
        if let Err(error) = replace(&backup, copy) {
            log::line(format_args!("Cannot renew {}: {error:#}", backup.display()));
        }
    }
    Ok((db, lock))
}

fn lock(database: &Path) -> Result<File> {
    let file = private::open(&database.with_extension("lock"))?;
    let is_held = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    time::poll(LOCK_LIMIT, || !is_held());
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => bail!(
            "another server is already using {}; stop it, or give this one its own LOG_DIR",
            database.display()
        ),
        locked => Ok(locked.map(|()| file)?),
    }
}

/// Built aside, so that an empty file is never a new database.
fn create(path: &Path) -> Result<()> {
    replace(path, |draft| {
        Ok(Connection::open(draft)?.execute_batch(&format!(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {}
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};",
            include_str!("schema.sql")
        ))?)
    })
}

fn connect(path: &Path) -> Result<(Connection, i32)> {
    ensure!(path.metadata()?.len() > 0, "it is empty");
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    db.set_prepared_statement_cache_capacity(64);
    let verdict: String = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
    ensure!(verdict == "ok", "{}", verdict.replace('\n', " "));
    let number = |name| db.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    ensure!(
        number("application_id")? == APPLICATION_ID,
        "it is another program's"
    );
    let version = number("user_version")?;
    if version == VERSION {
        // The check of the file's structure does not see a hole in a long text.
        let sound = "SELECT NOT EXISTS (SELECT 1 FROM (SELECT json FROM specs UNION ALL
            SELECT json FROM attempts) WHERE NOT json_valid(json) OR instr(CAST(json AS BLOB), x'00'))";
        ensure!(
            db.query_row(sound, [], |row| row.get::<_, bool>(0))?,
            "a job's record is garbled"
        );
    }
    Ok((db, version))
}

fn replace(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let draft = path.with_extension("draft");
    let file = private::open(&draft)?;
    file.set_len(0)?;
    write(&draft)?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    Ok(File::open(path.parent().unwrap_or(path))?.sync_all()?)
}
