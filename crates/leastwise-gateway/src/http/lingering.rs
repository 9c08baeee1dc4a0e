//! Streams that say little for a long time, as a held call's does.
//!
//! hyper keeps 16 KiB of buffers for each connection, which is more than the call itself needs. So
//! the socket is taken from it, the stream is written here, and the connection then closes.

use std::io;
use std::sync::{Mutex, PoisonError};

use axum::response::Response;
use http_body_util::BodyExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

/// Marks a response whose body is such a stream.
#[derive(Clone, Copy)]
pub(crate) struct Lingering;

/// Carries a response from a connection's service to whoever owns its socket.
#[derive(Default)]
pub(super) struct Handover {
    response: Mutex<Option<Box<Response>>>,
    given: Notify,
}

impl Handover {
    pub fn give(&self, response: Response) {
        *self.response.lock().unwrap_or_else(PoisonError::into_inner) = Some(response.into());
        self.given.notify_one();
    }

    pub async fn take(&self) -> Box<Response> {
        loop {
            self.given.notified().await;
            let given = self.response.lock().unwrap_or_else(PoisonError::into_inner).take();
            if let Some(response) = given {
                return response;
            }
        }
    }
}

/// The body is dropped as soon as the client hangs up.
pub(super) async fn send(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    response: Response,
) -> io::Result<()> {
    let (head, mut body) = (head(&response), response.into_body());
    write(&mut socket, head).await?;
    let mut discarded = [0; 64];
    loop {
        let frame = tokio::select! {
            biased;
            read = socket.read(&mut discarded) => match read? {
                0 => return Ok(()),
                _ => continue,
            },
            frame = body.frame() => frame.transpose().map_err(io::Error::other)?,
        };
        let Some(frame) = frame else { break };
        if let Some(data) = frame.data_ref().filter(|data| !data.is_empty()) {
            let size = format!("{:x}\r\n", data.len());
            write(&mut socket, [size.as_bytes(), data, b"\r\n"].concat()).await?;
        }
    }
    drop(body);
    write(&mut socket, b"0\r\n\r\n".into()).await?;
    socket.shutdown().await
}

fn head(response: &Response) -> Vec<u8> {
    let framing = "connection: close\r\ntransfer-encoding: chunked";
    let mut head = format!("HTTP/1.1 {}\r\n{framing}\r\n", response.status()).into_bytes();
    for (name, value) in response.headers() {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    head
}

async fn write(socket: &mut (impl AsyncWrite + Unpin), bytes: Vec<u8>) -> io::Result<()> {
    socket.write_all(&bytes).await?;
    socket.flush().await
}
