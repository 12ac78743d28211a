//! Messages as bytes. All ranks run one build, so this is no stored format.

use crate::message::{Control, HostPiece, Payload, Roster, Ticket};
use crate::sum::Partial;
use crate::{Chunk, HostSum, Portable, SharedSegment, Task, TaskSet};
use serde::{Deserialize, Serialize};

/// What precedes the body of a payload.
#[derive(Serialize, Deserialize)]
enum Label {
    Chunk { round: u64, index: usize, setup_offset: Option<u64> },
    Assign { round: u64, ticket: Ticket, task: Task, roster: Roster },
    Result { ticket: Ticket },
    Piece { collection: u64, tasks: TaskSet },
}

pub(super) fn shared_failure(error: std::io::Error) -> String {
    format!("cannot use the host's shared stack: {error}")
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("messages hold nothing that postcard refuses")
}

pub(super) fn decode_control(bytes: &[u8]) -> Result<Control, String> {
    postcard::from_bytes(bytes).map_err(|error| error.to_string())
}

pub(super) fn encode_payload<S: Portable>(
    payload: Payload<S>,
    segment: Option<&SharedSegment>,
) -> Result<Vec<u8>, String> {
    let (mut bytes, sum, snr_db) = match payload {
        Payload::Chunk { round, index, chunk } => {
            let label = Label::Chunk { round, index, setup_offset: chunk.setup_offset };
            let body = chunk.read().map_err(|error| format!("cannot read the input: {error}"))?;
            return Ok([&encode(&label), &*body].concat());
        }
        Payload::Assign { round, ticket, task, mut input, roster } => {
            input.splice(..0, encode(&Label::Assign { round, ticket, task, roster }));
            return Ok(input);
        }
        Payload::Result { ticket, snr_db, sum } => (encode(&Label::Result { ticket }), sum, snr_db),
        Payload::Piece { collection, snr_db, partial: Partial { tasks, mut sum }, of_host } => {
            if let Some((HostPiece { sums, index, pieces }, segment)) = of_host.zip(segment) {
                for number in sums {
                    let piece = S::piece_of_host(&HostSum::new(segment, number), index, pieces);
                    sum.add(piece.map_err(shared_failure)?);
                }
            }
            (encode(&Label::Piece { collection, tasks }), sum, snr_db)
        }
    };
    sum.encode(snr_db, &mut bytes)?;
    Ok(bytes)
}

pub(super) fn decode_payload<S: Portable>(
    bytes: &[u8],
    segment: Option<&SharedSegment>,
) -> Result<Payload<S>, String> {
    let (label, body) = postcard::take_from_bytes(bytes).map_err(|error| error.to_string())?;
    Ok(match label {
        Label::Chunk { round, index, setup_offset } => {
            Payload::Chunk { round, index, chunk: Chunk::new(body, setup_offset, segment) }
        }
        Label::Assign { round, ticket, task, roster } => {
            Payload::Assign { round, ticket, task, input: body.to_vec(), roster }
        }
        Label::Result { ticket } => Payload::Result { ticket, snr_db: None, sum: S::decode(body)? },
        Label::Piece { collection, tasks } => {
            let partial = Partial { tasks, sum: S::decode(body)? };
            Payload::Piece { collection, snr_db: None, partial, of_host: None }
        }
    })
}
