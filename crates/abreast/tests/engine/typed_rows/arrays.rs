//! Random arrays of every one of Arrow's types.

use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::*;
use arrow_buffer::{NullBuffer, OffsetBuffer, i256};
use arrow_schema::{DataType, Field, Fields};
use fastrand::Rng;

use crate::cases::pick;

pub struct Arrays<'a> {
    pub rng: &'a mut Rng,
    pub rows: usize,
    /// Whether dates and times may be outside the years that text can carry.
    pub has_extremes: bool,
}

impl Arrays<'_> {
    /// A null has an arbitrary value behind it, as it may in Arrow.
    fn nulls(&mut self) -> Option<NullBuffer> {
        let one_in = pick(self.rng, &[0, 4, 4, 50]);
        (one_in > 0).then(|| (0..self.rows).map(|_| self.rng.u8(..one_in) > 0).collect())
    }

    /// A number of any size, and often a round one or an end of the range.
    fn number(&mut self) -> i64 {
        let number = self.rng.i64(..) >> self.rng.u32(..64);
        let unit = 10_i64.pow(self.rng.u32(..10));
        pick(self.rng, &[number, number, number / unit * unit, number % 3, i64::MAX, i64::MIN])
    }

    fn primitives<T: ArrowPrimitiveType>(&mut self, value: impl Fn(i64) -> T::Native) -> PrimitiveArray<T> {
        let values = Vec::from_iter((0..self.rows).map(|_| value(self.number())));
        PrimitiveArray::new(values.into(), self.nulls())
    }

    fn plain<T: ArrowPrimitiveType>(&mut self, value: impl Fn(i64) -> T::Native) -> ArrayRef {
        Arc::new(self.primitives::<T>(value))
    }

    fn decimals<T: DecimalType>(
        &mut self,
        precision: u8,
        scale: i8,
        value: impl Fn(i128) -> T::Native,
    ) -> ArrayRef {
        let limit = 10_i128.pow(precision.min(38).into());
        let array =
            self.primitives::<T>(|number| value(i128::from(number) * i128::from(number | 1).abs() % limit));
        Arc::new(array.with_precision_and_scale(precision, scale).unwrap())
    }

    fn timestamps<T: ArrowTimestampType>(&mut self, zone: Option<&str>) -> ArrayRef {
        // Within two centuries of 1970, or a few decades in a zone whose earlier offsets had seconds.
        let per_second = 1_000_i64.pow(T::UNIT as u32);
        let has_extremes = self.has_extremes;
        let array = self.primitives::<T>(|number| match zone {
            Some("Europe/Paris") => number.rem_euclid(2_000_000_000 * per_second),
            _ if has_extremes => number,
            _ => number % (6_000_000_000 * per_second),
        });
        Arc::new(array.with_timezone_opt(zone))
    }

    fn texts(&mut self) -> Vec<String> {
        let long = "long ".repeat(51);
        let pieces = [
            "a",
            "7",
            " ",
            "é",
            "e\u{301}",
            "\"",
            "\\",
            "\n",
            "\u{8}\u{c}\u{1}\u{7f}",
            ",",
            "=",
            "NA",
            &long,
        ];
        let text = |_| (0..self.rng.usize(..4)).map(|_| pick(self.rng, &pieces)).collect();
        (0..self.rows).map(text).collect()
    }

    fn strings<O: OffsetSizeTrait>(&mut self) -> ArrayRef {
        let (offsets, bytes, _) = GenericStringArray::<O>::from_iter_values(self.texts()).into_parts();
        Arc::new(GenericStringArray::new(offsets, bytes, self.nulls()))
    }

    fn string_views(&mut self) -> ArrayRef {
        let (views, buffers, _) = StringViewArray::from_iter_values(self.texts()).into_parts();
        Arc::new(StringViewArray::new(views, buffers, self.nulls()))
    }

    fn floats<T: ArrowPrimitiveType>(&mut self, narrow: impl Fn(f64) -> T::Native) -> ArrayRef {
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 1e16, 1e-5, 0.1 + 0.2, 5e-324];
        self.plain::<T>(|number| {
            narrow(match number % 4 {
                0 => special[number.unsigned_abs() as usize / 4 % special.len()],
                1 => f64::from_bits(number.wrapping_mul(0x2545_F491_4F6C_DD1D) as u64),
                _ => number as f64 / 100.0,
            })
        })
    }

    fn dictionary(&mut self, values: ArrayRef) -> ArrayRef {
        let rows = self.rows as i64;
        Arc::new(DictionaryArray::new(
            self.primitives::<Int32Type>(|number| number.rem_euclid(rows) as i32),
            values,
        ))
    }

    /// Shares as many items as there are rows out among the rows.
    fn offsets<O: OffsetSizeTrait>(&mut self) -> OffsetBuffer<O> {
        let mut lengths = vec![0; self.rows];
        for _ in 0..self.rows {
            lengths[self.rng.usize(..self.rows)] += 1;
        }
        OffsetBuffer::from_lengths(lengths)
    }

    fn list<O: OffsetSizeTrait>(&mut self, items: ArrayRef) -> ArrayRef {
        let field = Arc::new(Field::new_list_field(items.data_type().clone(), true));
        Arc::new(GenericListArray::<O>::new(field, self.offsets(), items, self.nulls()))
    }

    fn structure(&mut self) -> ArrayRef {
        let members = vec![self.plain::<Int64Type>(|number| number % 5), self.strings::<i32>()];
        let fields = [Field::new("id", DataType::Int64, true), Field::new("a.b", DataType::Utf8, true)];
        Arc::new(StructArray::new(Fields::from(fields.to_vec()), members, self.nulls()))
    }

    fn map(&mut self, keys: ArrayRef) -> ArrayRef {
        let values = self.plain::<Int32Type>(|number| number as i32);
        let fields = vec![
            Field::new("key", keys.data_type().clone(), false),
            Field::new("value", DataType::Int32, true),
        ];
        let entries = StructArray::new(fields.into(), vec![keys, values], None);
        let field = Arc::new(Field::new("entries", entries.data_type().clone(), false));
        Arc::new(MapArray::new(field, self.offsets(), entries, self.nulls(), false))
    }

    fn fixed_binary(&mut self, size: usize) -> ArrayRef {
        let bytes = Vec::from_iter((0..size * self.rows).map(|_| self.rng.u8(..)));
        Arc::new(FixedSizeBinaryArray::new(size as i32, bytes.into(), self.nulls()))
    }

    /// An array of each type that Parquet can store.
    pub fn of_parquet(&mut self) -> Vec<ArrayRef> {
        let max_days = if self.has_extremes { i64::MAX } else { 700_000 };
        let counting = || 0..self.rows as i32;
        let text_keys = Arc::new(StringArray::from_iter_values(counting().map(|key| format!("k{key}"))));
        let number_keys = Arc::new(Int32Array::from_iter_values(counting()));
        let [texts, numbers, items, long_items, nested_items] = [
            self.strings::<i32>(),
            self.plain::<Int64Type>(|number| number),
            self.plain::<Int16Type>(|number| number as i16),
            self.strings::<i32>(),
            self.structure(),
        ];
        let item_field = Arc::new(Field::new_list_field(DataType::Int16, true));
        let booleans = (0..self.rows).map(|_| self.rng.bool()).collect();
        let mut arrays: Vec<ArrayRef> = vec![
            Arc::new(NullArray::new(self.rows)),
            Arc::new(BooleanArray::new(booleans, self.nulls())),
            self.plain::<Int8Type>(|number| number as i8),
            self.plain::<Int16Type>(|number| number as i16),
            self.plain::<Int32Type>(|number| number as i32),
            self.plain::<Int64Type>(|number| number),
            self.plain::<UInt8Type>(|number| number as u8),
            self.plain::<UInt16Type>(|number| number as u16),
            self.plain::<UInt32Type>(|number| number as u32),
            self.plain::<UInt64Type>(|number| number as u64),
            self.plain::<Float16Type>(|number| {
                <Float16Type as ArrowPrimitiveType>::Native::from(number as i8)
            }),
            self.floats::<Float32Type>(|float| float as f32),
            self.floats::<Float64Type>(|float| float),
            self.decimals::<Decimal32Type>(9, 2, |value| value as i32),
            self.decimals::<Decimal64Type>(18, 18, |value| value as i64),
            self.decimals::<Decimal128Type>(12, 0, |value| value),
            self.decimals::<Decimal128Type>(38, 9, |value| value),
            self.decimals::<Decimal256Type>(50, 3, i256::from_i128),
            self.plain::<Date32Type>(|number| (number % max_days) as i32),
            self.plain::<Date64Type>(|number| number % 700_000 * 86_400_000),
            self.plain::<Time32MillisecondType>(|number| number.rem_euclid(86_400_000) as i32),
            self.plain::<Time64NanosecondType>(|number| number.rem_euclid(86_400_000_000_000)),
            self.plain::<DurationMicrosecondType>(|number| number % 1_000_000_000_000),
            self.plain::<IntervalYearMonthType>(|number| number as i32 % 1_000),
            self.strings::<i32>(),
            self.strings::<i64>(),
            self.string_views(),
            Arc::new(BinaryArray::from_iter_values(self.texts())),
            Arc::new(LargeBinaryArray::from_iter_values(self.texts())),
            Arc::new(BinaryViewArray::from_iter_values(self.texts())),
            self.fixed_binary(16),
            self.dictionary(texts),
            self.dictionary(numbers),
            Arc::new(FixedSizeListArray::new(item_field, 1, Arc::clone(&items), self.nulls())),
            self.list::<i32>(items),
            self.list::<i64>(long_items),
            self.list::<i32>(nested_items),
            self.structure(),
            self.map(text_keys),
            self.map(number_keys),
        ];
        for zone in [None, Some("UTC"), Some("+00:00"), Some("GMT+08:00"), Some("Europe/Paris")] {
            arrays.extend([
                self.timestamps::<TimestampSecondType>(zone),
                self.timestamps::<TimestampMillisecondType>(zone),
                self.timestamps::<TimestampMicrosecondType>(zone),
                self.timestamps::<TimestampNanosecondType>(zone),
            ]);
        }
        arrays
    }

    /// An array of each type that only a table in memory can have.
    pub fn only_in_memory(&mut self) -> Vec<ArrayRef> {
        let run_ends = Int32Array::from_iter_values(1..=self.rows as i32);
        let items = self.plain::<Int8Type>(|number| number as i8);
        let list = self.list::<i32>(items);
        vec![
            self.decimals::<Decimal128Type>(10, -2, |value| value | 1),
            self.plain::<IntervalMonthDayNanoType>(|number| {
                IntervalMonthDayNano::new(1, number as i32, number)
            }),
            Arc::new(RunArray::try_new(&run_ends, &self.strings::<i32>()).unwrap()),
            Arc::new(ListViewArray::from(ListArray::from(list.to_data()))),
        ]
    }
}
