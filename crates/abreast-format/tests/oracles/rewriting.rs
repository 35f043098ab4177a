//! Checks that what is made of an unusual text does not depend on where the text is cut.

use std::sync::Arc;

use abreast_format::detect::{Hints, Sample, detect, unread_format};
use abreast_format::join::{JoinBatch, JoinFields};
use abreast_format::json::{ArrayExtractor, find_records};
use abreast_format::prepare::{Preparation, SidePreparation};
use abreast_format::rewrite::{Dialect, FixLog, LeftOutLines, Rewriter};
use abreast_format::time::TimeStyle;
use abreast_format::{
    Block, Cutter, Expression, Framing, KeyHasher, Layout, SourceTypes, Syntax, TextEquality,
};
use serde_json::Value;

fn block_of(bytes: Vec<u8>, first_line: u64, syntax: &Syntax) -> Block {
    let layout = Layout { syntax: syntax.clone(), times: TimeStyle::default(), types: SourceTypes::None };
    Block::new(bytes, first_line, Arc::new(layout))
}

/// Returns the line and the text of each record, and the counts of the other lines.
fn read(
    bytes: &[u8],
    syntax: &Syntax,
    rewriter: &Rewriter,
    read_size: usize,
) -> (Vec<(u64, Vec<u8>)>, LeftOutLines) {
    // No record has this field, so each is rejected, and a rejection has its line and its text.
    let absent = ["absent".to_owned()];
    let fields = JoinFields::new(&absent, &absent, &[], &[], &TextEquality::default());
    let mut cutter = Cutter::new(syntax);
    let (mut buffer, mut line) = (Vec::new(), 1);
    let (mut records, mut left_out) = (Vec::new(), LeftOutLines::default());
    for (chunk, is_last) in bytes.chunks(read_size).map(|chunk| (chunk, false)).chain([(&[][..], true)]) {
        buffer.extend_from_slice(chunk);
        let length = rewriter.cut(&mut cutter, &mut buffer, is_last, true).unwrap();
        let raw = Vec::from_iter(buffer.drain(..length));
        let text = rewriter.rewrite(&raw, line, is_last, &mut left_out).unwrap_or_else(|| raw.clone());
        let batch = JoinBatch::parse(block_of(text, line, syntax), &fields, &KeyHasher::default());
        records.extend(batch.rejections.iter().map(|each| (each.line, batch.text(each).to_vec())));
        line += abreast_format::count_lines(&raw);
    }
    (records, left_out)
}

/// Reads the bytes as the rows of a table, as both dumps, as a FIX log and as JSON Lines.
pub fn check_rewriting(bytes: &[u8], read_size: usize) {
    unread_format(bytes);
    FixLog::detect(bytes, true, true);
    let whole = Sample { is_whole: true, is_pipe: false };
    let table = detect(b"a,b\n", whole, &Hints::default()).unwrap().unwrap().syntax;
    let (messages, lines) = (Syntax::Json(Framing::Messages), Syntax::Json(Framing::Lines));
    type SetUp = fn(&mut Rewriter);
    let setups: [(&Syntax, SetUp); 6] = [
        (&table, |_| {}),
        (&table, |rewriter| rewriter.has_short_rows = true),
        (&table, |rewriter| rewriter.dialect = Some(Dialect::Postgres)),
        (&table, |rewriter| rewriter.dialect = Some(Dialect::MySql)),
        (&messages, |rewriter| rewriter.fix_log = Some(FixLog::default())),
        (&lines, |rewriter| rewriter.skip = vec!["^x".parse().unwrap()]),
    ];
    for (number, (syntax, set_up)) in setups.into_iter().enumerate() {
        let mut rewriter = Rewriter::new(syntax);
        set_up(&mut rewriter);
        let [in_pieces, at_once] = [read_size, usize::MAX].map(|size| read(bytes, syntax, &rewriter, size));
        assert_eq!(in_pieces, at_once, "setup {number}: {:?}", String::from_utf8_lossy(bytes));
    }
}

/// Checks that the array at `a.b` of a valid document is the one that `serde_json` finds there.
pub fn check_array_in_document(bytes: &[u8], read_size: usize) {
    drop(find_records(bytes, true, &["a".to_owned()]));
    let mut extractor = ArrayExtractor::new("a.b", &[]);
    let mut out = Vec::new();
    let pushed = bytes.chunks(read_size).try_for_each(|chunk| extractor.push(chunk, &mut out));
    let outcome = pushed.and_then(|()| extractor.finish(&mut out));
    let Ok(document) = serde_json::from_slice::<Value>(bytes) else { return };
    // Only a document that comes out of `serde_json` as it went in is sure to repeat no name.
    let is_canonical = serde_json::to_vec(&document).unwrap() == bytes && document.get("a.b").is_none();
    if is_canonical && document["a"]["b"].is_array() {
        assert_eq!(outcome, Ok(()));
        assert_eq!(serde_json::from_slice::<Value>(&out).unwrap(), document["a"]["b"]);
    }
}

/// Checks that no expression panics, and that each gives its record valid JSON, with `value` in the field `a`.
pub fn check_expression(text: &str, value: &str) {
    let Ok(expression) = text.parse::<Expression>() else { return };
    let equality = TextEquality::default();
    let side = Arc::new(SidePreparation::deriving(&[("x".to_owned(), expression)], &equality));
    let record = serde_json::to_vec(&serde_json::json!({"t": 1, "a": value, "n": -2.5})).unwrap();
    let time = ["t".to_owned()];
    let fields = JoinFields::new(&time, &time, &[], &[], &equality);
    let block = block_of(record, 1, &Syntax::Json(Framing::Lines));
    let batch = JoinBatch::prepare_and_parse(
        block,
        &Preparation::new(&side, None, Vec::new()),
        &fields,
        &KeyHasher::default(),
    );
    let added = abreast_format::added_fields(batch.record(&batch.entries[0]));
    assert!(serde_json::from_slice::<Value>(added).unwrap().get("x").is_some());
}
