package keystore

import "encoding/asn1"

// maxIterations takes about a second. A store that asks for more is replaced unopened, since the
// decoder has no limit and could hold a reconcile for hours.
const maxIterations = 2_000_000

// iterationsIn adds up the iteration counts that DER shows in the clear. In every scheme of
// PKCS#12, such a count is the INTEGER that follows a salt.
func iterationsIn(der []byte) (sum int64) {
	afterSalt := false
	for len(der) > 0 {
		var value asn1.RawValue
		var err error
		if der, err = asn1.Unmarshal(der, &value); err != nil {
			return sum
		}
		isOctets := value.Class == asn1.ClassUniversal && value.Tag == asn1.TagOctetString
		if value.IsCompound || isOctets {
			sum += iterationsIn(value.Bytes)
		}
		var count int64
		if _, err := asn1.Unmarshal(value.FullBytes, &count); afterSalt && err == nil {
			sum += min(max(count, 0), maxIterations+1)
		}
		afterSalt = isOctets
	}
	return sum
}
