//! The container of a snapshot: a magic number, a version, then sections up to an [`Kind::End`].
//!
//! A section is a kind, an index and a length, then that many bytes, then their XXH64. Each
//! checksum is seeded with the one before, so sections cannot be lost or reordered unnoticed.
//! All numbers have 64 bits and are little-endian.

use std::io::{self, ErrorKind, Read, Write};

use xxhash_rust::xxh64::xxh64;

const MAGIC: [u8; 8] = *b"0simsnap";
/// The versions differ only in their headers.
const VERSION: u64 = 2;
pub const MAX_SECTION: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The guest's description, in JSON.
    Header = 1,
    /// A piece of QEMU's migration stream.
    Devices,
    /// A piece of the disk's overlay.
    Disk,
    /// The image of the frame at the index.
    Frame,
    End,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not a snapshot")]
    Foreign,
    #[error("its format is version {0}, and this 0sim knows up to {VERSION}; use a later one")]
    Version(u64),
    #[error("it is cut short")]
    Truncated,
    #[error("it is damaged")]
    Damaged,
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::UnexpectedEof => Self::Truncated,
            _ => Self::Io(error),
        }
    }
}

pub struct Writer<W> {
    to: W,
    checksum: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(mut to: W) -> io::Result<Self> {
        to.write_all([MAGIC, VERSION.to_le_bytes()].as_flattened())?;
        Ok(Self { to, checksum: 0 })
    }

    pub fn add(&mut self, kind: Kind, index: u64, bytes: &[u8]) -> io::Result<()> {
        let head = [kind as u64, index, bytes.len() as u64].map(u64::to_le_bytes);
        self.checksum = xxh64(bytes, xxh64(head.as_flattened(), self.checksum));
        [head.as_flattened(), bytes, &self.checksum.to_le_bytes()]
            .iter()
            .try_for_each(|part| self.to.write_all(part))
    }

    /// Adds all of `source`, in as many sections as that takes.
    pub fn add_all(&mut self, kind: Kind, mut source: impl Read) -> io::Result<()> {
        let mut buffer = vec![0; MAX_SECTION];
        while let length @ 1.. = source.read(&mut buffer)? {
            self.add(kind, 0, &buffer[..length])?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.add(Kind::End, 0, &[])?;
        self.to.flush()
    }
}

pub struct Reader<R> {
    pub version: u64,
    from: R,
    checksum: u64,
    buffer: Vec<u8>,
}

impl<R: Read> Reader<R> {
    pub fn new(mut from: R) -> Result<Self, Unreadable> {
        let [magic, version] = words(&mut from)?;
        match (magic, u64::from_le_bytes(version)) {
            (MAGIC, version @ 1..=VERSION) => Ok(Self {
                version,
                from,
                checksum: 0,
                buffer: vec![0; MAX_SECTION],
            }),
            (MAGIC, other) => Err(Unreadable::Version(other)),
            _ => Err(Unreadable::Foreign),
        }
    }

    pub fn section(&mut self) -> Result<(Kind, u64, &[u8]), Unreadable> {
        use Kind::*;

        let head = words(&mut self.from)?;
        let [kind, index, length] = head.map(u64::from_le_bytes);
        let mut kinds = [Header, Devices, Disk, Frame, End].into_iter();
        let kind = kinds.find(|&known| known as u64 == kind);
        let bytes = usize::try_from(length).ok();
        let bytes = bytes.and_then(|length| self.buffer.get_mut(..length));
        let (kind, bytes) = kind.zip(bytes).ok_or(Unreadable::Damaged)?;

        self.from.read_exact(bytes)?;
        self.checksum = xxh64(bytes, xxh64(head.as_flattened(), self.checksum));
        if words(&mut self.from)? == [self.checksum.to_le_bytes()] {
            Ok((kind, index, bytes))
        } else {
            Err(Unreadable::Damaged)
        }
    }
}

fn words<const N: usize>(mut from: impl Read) -> io::Result<[[u8; 8]; N]> {
    let mut words = [[0; 8]; N];
    from.read_exact(words.as_flattened_mut()).map(|()| words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(file: &[u8]) -> Result<Vec<(u64, Vec<u8>)>, Unreadable> {
        let (mut reader, mut sections) = (Reader::new(file)?, Vec::new());
        loop {
            match reader.section()? {
                (Kind::End, ..) => return Ok(sections),
                (_, index, bytes) => sections.push((index, bytes.to_vec())),
            }
        }
    }

    #[test]
    fn a_file_is_read_whole_or_refused() {
        let mut file = Vec::new();
        let mut writer = Writer::new(&mut file).unwrap();
        writer.add(Kind::Frame, 7, b"seven").unwrap();
        writer.add(Kind::Frame, 9, b"nine!").unwrap();
        writer.finish().unwrap();
        let expected = [(7, b"seven".to_vec()), (9, b"nine!".to_vec())];
        assert_eq!(read(&file).unwrap(), expected);

        for at in 0..file.len() {
            assert!(matches!(read(&file[..at]), Err(Unreadable::Truncated)));
            let mut flipped = file.clone();
            flipped[at] ^= 1;
            assert!(read(&flipped).is_err(), "byte {at}");
        }
        let without_first = [&file[..16], &file[16 + 37..]].concat();
        assert!(matches!(read(&without_first), Err(Unreadable::Damaged)));
        assert!(matches!(read(&[b'x'; 99]), Err(Unreadable::Foreign)));
    }
}
