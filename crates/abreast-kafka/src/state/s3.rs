//! Keeps a state's files below a prefix in a bucket of S3.
//!
//! Each operation can be repeated without harm, so the client may retry it as a whole.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use abreast::connect::S3Client;
use futures_util::TryStreamExt;
use object_store::buffered::BufWriter;
use object_store::path::Path as Key;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use tokio::io::AsyncWriteExt;

use super::StateStorage;

const CHUNK_BYTES: usize = 1 << 20;

/// How many parts of a large snapshot are uploaded, and so held in memory, at once.
const MAX_CONCURRENT_PARTS: usize = 2;

#[derive(Debug)]
pub(super) struct S3Storage {
    client: S3Client,
    prefix: Key,
}

impl S3Storage {
    /// Fails if the bucket cannot be listed.
    pub fn open(url: &str) -> io::Result<Self> {
        let bucket_and_prefix = url.trim_start_matches("s3://");
        let (bucket, prefix) = bucket_and_prefix.split_once('/').unwrap_or((bucket_and_prefix, ""));
        let storage = S3Storage {
            client: S3Client::connect(bucket)?,
            prefix: Key::parse(prefix).map_err(io::Error::other)?,
        };
        storage.list("")?;
        Ok(storage)
    }

    fn key(&self, path: &str) -> Key {
        self.prefix.parts().chain(Key::from(path).parts()).collect()
    }
}

impl StateStorage for S3Storage {
    fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let folder = self.key(folder);
        let listing =
            self.client.request(async |store| Ok(store.list_with_delimiter(Some(&folder)).await?))?;
        let keys = listing.objects.iter().map(|object| &object.location).chain(&listing.common_prefixes);
        Ok(keys.filter_map(Key::filename).map(String::from).collect())
    }

    fn put(&self, path: &str, file: &Path) -> io::Result<()> {
        let mut chunk = vec![0; CHUNK_BYTES];
        self.client.request(async |store| {
            let mut file = File::open(file)?;
            let mut object =
                BufWriter::new(store.clone(), self.key(path)).with_max_concurrency(MAX_CONCURRENT_PARTS);
            loop {
                match file.read(&mut chunk)? {
                    0 => return object.shutdown().await,
                    read => object.write_all(&chunk[..read]).await?,
                }
            }
        })
    }

    fn put_new(&self, path: &str, bytes: &[u8]) -> io::Result<()> {
        self.client.request(async |store| {
            match store.put_opts(&self.key(path), bytes.to_vec().into(), PutMode::Create.into()).await {
                Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => Ok(()),
                Err(cause) => Err(cause.into()),
            }
        })
    }

    fn get(&self, path: &str, file: &Path) -> io::Result<()> {
        self.client.request(async |store| {
            let mut chunks = store.get(&self.key(path)).await?.into_stream();
            let mut file = File::create(file)?;
            while let Some(chunk) = chunks.try_next().await? {
                file.write_all(&chunk)?;
            }
            Ok(())
        })
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.client.request(async |store| match store.delete(&self.key(path)).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(cause) => Err(cause.into()),
        })
    }
}
