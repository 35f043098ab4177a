//! The currencies that an amount can name, by a code or by a sign.

use std::sync::LazyLock;

use foldhash::HashMap;

/// The codes of ISO 4217, and those of the offshore yuan, bitcoin and ether. Any other three letters are no currency,
/// so that a reference such as `INV 5` is not taken for an amount.
const CODES: &str = "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTC BTN BWP \
    BYN BZD CAD CDF CHF CLP CNH CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB ETH EUR FJD FKP \
    GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS \
    KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK \
    MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD \
    SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX \
    USD UYU UZS VES VND VUV WST XAF XAG XAU XCD XCG XOF XPF YER ZAR ZMW ZWG";

const DOLLARS_AND_PESOS: &str = "ARS AUD BBD BMD BND BRL BSD BZD CAD CLP COP CUP CVE DOP FJD GYD HKD JMD KYD LRD MOP MXN NAD NIO \
    NZD SBD SGD SRD TOP TTD TWD USD UYU WST XCD";

/// Each sign, with the codes of the currencies that use it.
const SIGNS: &[(&str, &str)] = &[
    ("$", DOLLARS_AND_PESOS),
    ("€", "EUR"),
    ("£", "EGP FKP GBP GIP LBP SHP SSP SYP"),
    ("¥", "CNH CNY JPY"),
    ("￥", "CNH CNY JPY"),
    ("円", "JPY"),
    ("元", "CNH CNY TWD"),
    ("RMB", "CNH CNY"),
    ("US$", "USD"),
    ("A$", "AUD"),
    ("AU$", "AUD"),
    ("C$", "CAD NIO"),
    ("CA$", "CAD"),
    ("HK$", "HKD"),
    ("MX$", "MXN"),
    ("NT$", "TWD"),
    ("NZ$", "NZD"),
    ("R$", "BRL"),
    ("S$", "SGD"),
    ("₹", "INR"),
    ("Rs", "INR LKR MUR NPR PKR SCR"),
    ("Rp", "IDR"),
    ("RM", "MYR"),
    ("₩", "KPW KRW"),
    ("원", "KRW"),
    ("₽", "RUB"),
    ("₴", "UAH"),
    ("₺", "TRY"),
    ("TL", "TRY"),
    ("₪", "ILS"),
    ("₫", "VND"),
    ("₱", "PHP"),
    ("฿", "THB"),
    ("₦", "NGN"),
    ("₿", "BTC"),
    ("kr", "DKK ISK NOK SEK"),
    ("zł", "PLN"),
    ("Kč", "CZK"),
    ("Ft", "HUF"),
    ("lei", "MDL RON"),
    ("Fr", "CHF"),
];

/// Every text such as `C123` is looked up here when values are hashed, so a miss has to be quick.
static CODES_BY_NAME: LazyLock<HashMap<&str, &str>> =
    LazyLock::new(|| CODES.split(' ').map(|code| (code, code)).chain(SIGNS.iter().copied()).collect());

/// The codes of the currencies that an amount may be in, with spaces between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Currency(&'static str);

impl Currency {
    pub(super) fn named(name: &str) -> Option<Currency> {
        CODES_BY_NAME.get(name).copied().map(Currency)
    }

    pub fn codes(self) -> &'static str {
        self.0
    }

    /// The code, or else a sign that stands for all the codes.
    pub fn name(self) -> &'static str {
        let sign = SIGNS.iter().find(|&&(_, codes)| codes == self.0 && codes.contains(' '));
        sign.map_or(self.0, |&(sign, _)| sign)
    }

    /// Whether both can be the same currency, as `$` and `CAD` can.
    pub fn can_be(self, other: Currency) -> bool {
        self.0.split(' ').any(|code| other.0.contains(code))
    }

    /// The more exact of two names for one amount's currency, or `None` if they cannot be the same.
    pub fn narrowed_by(self, other: Currency) -> Option<Currency> {
        self.can_be(other).then_some(if self.0.len() < other.0.len() { self } else { other })
    }
}
