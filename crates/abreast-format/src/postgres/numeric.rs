//! PostgreSQL's `numeric`, which it sends as digits in base 10,000.

const BASE: u16 = 10_000;

/// How many decimal digits one digit in that base stands for.
const DECIMALS: usize = 4;

pub(super) struct Numeric<'a> {
    /// The power of 10,000 that the first digit stands for.
    weight: i32,
    sign: u16,
    /// How many decimal places the value has.
    scale: usize,
    digits: &'a [[u8; 2]],
}

impl<'a> Numeric<'a> {
    const POSITIVE: u16 = 0;
    const NEGATIVE: u16 = 0x4000;
    const NAN: u16 = 0xC000;
    const INFINITY: u16 = 0xD000;
    const NEGATIVE_INFINITY: u16 = 0xF000;

    #[inline]
    pub fn read(value: &'a [u8]) -> Option<Self> {
        let (&[count, weight, sign, scale], digits) = value.as_chunks::<2>().0.split_first_chunk()?;
        let is_valid = usize::from(u16::from_be_bytes(count)) == digits.len()
            && digits.iter().all(|&digit| u16::from_be_bytes(digit) < BASE);
        is_valid.then(|| Numeric {
            weight: i16::from_be_bytes(weight).into(),
            sign: u16::from_be_bytes(sign),
            scale: u16::from_be_bytes(scale).into(),
            digits,
        })
    }

    /// The value times 10^`scale`, if that is a whole number which fits.
    #[inline]
    pub fn unscaled(&self, scale: u8) -> Option<i128> {
        let mut number = 0_i128;
        for &digit in self.digits {
            number = number.checked_mul(BASE.into())?.checked_add(u16::from_be_bytes(digit).into())?;
        }
        let power = i32::from(scale) + DECIMALS as i32 * (self.weight + 1 - self.digits.len() as i32);
        let factor = 10_i128.checked_pow(power.unsigned_abs())?;
        let number = if power >= 0 { number.checked_mul(factor)? } else { exact_quotient(number, factor)? };
        match self.sign {
            Self::POSITIVE => Some(number),
            Self::NEGATIVE => Some(-number),
            _ => None,
        }
    }

    /// Appends the value as JSON, with all its places. One that is not finite becomes a string.
    pub fn write_json(&self, out: &mut Vec<u8>) -> Option<()> {
        let special: &[u8] = match self.sign {
            Self::POSITIVE | Self::NEGATIVE => {
                self.write_finite(out);
                return Some(());
            }
            Self::NAN => b"\"NaN\"",
            Self::INFINITY => b"\"Infinity\"",
            Self::NEGATIVE_INFINITY => b"\"-Infinity\"",
            _ => return None,
        };
        out.extend_from_slice(special);
        Some(())
    }

    fn write_finite(&self, out: &mut Vec<u8>) {
        let decimals_at = |weight: i32| {
            let digit = usize::try_from(self.weight - weight).ok().and_then(|index| self.digits.get(index));
            let digit = digit.map_or(0, |&digit| u16::from_be_bytes(digit));
            [1_000, 100, 10, 1].map(|unit| b'0' + (digit / unit % 10) as u8)
        };
        if self.sign == Self::NEGATIVE {
            out.push(b'-');
        }
        let start = out.len();
        out.extend((0..=self.weight).rev().flat_map(decimals_at).skip_while(|&decimal| decimal == b'0'));
        if out.len() == start {
            out.push(b'0');
        }
        if self.scale > 0 {
            out.push(b'.');
            out.extend((1..).flat_map(|places: i32| decimals_at(-places)).take(self.scale));
        }
    }
}

/// Most numbers fit in 64 bits, where division is several times as fast.
#[inline]
fn exact_quotient(number: i128, divisor: i128) -> Option<i128> {
    let quotient = match (u64::try_from(number), u64::try_from(divisor)) {
        (Ok(number), Ok(divisor)) => (number / divisor).into(),
        _ => number / divisor,
    };
    (quotient * divisor == number).then_some(quotient)
}
