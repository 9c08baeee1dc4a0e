//! Newline-delimited messages, read in bounded memory.

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use super::salvage::{Label, Salvage};

const BUFFER_BYTES: usize = 64 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();

pub enum Line {
    Whole(Vec<u8>),
    /// Longer than the limit, and discarded as it arrived.
    Oversized(Label),
}

pub struct Lines<R> {
    reader: BufReader<R>,
    limit: usize,
    has_ended: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        Self { reader: BufReader::with_capacity(BUFFER_BYTES, reader), limit, has_ended: false }
    }

    /// Whether the stream ended in the last line, which may then be only a part of one.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The next line, or `None` once the stream ends or fails. Dropping the future loses a line.
    pub async fn next(&mut self) -> Option<Line> {
        // Buffered lines are ready at once, so a flood of them would starve every other task.
        tokio::task::coop::consume_budget().await;
        let mut line = Vec::new();
        let mut overflow: Option<Salvage> = None;
        loop {
            let buffered = self.reader.fill_buf().await.ok()?;
            if buffered.is_empty() {
                self.has_ended = true;
                if line.is_empty() && overflow.is_none() {
                    return None;
                }
                break;
            }
            let piece = buffered.split(|byte| *byte == b'\n').next().unwrap_or_default();
            if overflow.is_none() && line.len() + piece.len() > self.limit {
                overflow.insert(Salvage::default()).feed(&std::mem::take(&mut line));
            }
            match &mut overflow {
                Some(salvage) => salvage.feed(piece),
                None => line.extend_from_slice(piece),
            }
            let ended = piece.len() < buffered.len();
            let used = piece.len() + usize::from(ended);
            self.reader.consume(used);
            if ended {
                break;
            }
        }
        if line.starts_with(BOM) {
            line.drain(..BOM.len());
        }
        Some(overflow.map_or(Line::Whole(line), |salvage| Line::Oversized(salvage.finish())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn skips_a_long_line_and_reads_a_last_one_with_no_newline() {
        let long = format!(r#"{{"a":"{}","id":7}}"#, "x".repeat(3 * BUFFER_BYTES));
        let input = format!("\u{feff}1\n{long}\n12345678");
        let mut lines = Lines::new(input.as_bytes(), 8);
        assert!(matches!(lines.next().await, Some(Line::Whole(line)) if line == b"1"));
        let id = Some(7.into());
        assert!(matches!(lines.next().await, Some(Line::Oversized(label)) if label.id == id));
        assert!(matches!(lines.next().await, Some(Line::Whole(line)) if line == b"12345678"));
        assert!(lines.next().await.is_none());
    }
}
