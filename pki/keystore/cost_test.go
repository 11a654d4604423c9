package keystore

import (
	"testing"

	"software.sslmate.com/src/go-pkcs12"
)

func TestIterationsAreCountedInEveryScheme(t *testing.T) {
	for name, encoder := range map[string]*pkcs12.Encoder{"3DES": pkcs12.LegacyDES, "PBES2": pkcs12.Modern2023, "PBMAC1": pkcs12.Modern2026} {
		store, err := encoder.WithIterations(1234).EncodeTrustStore(nil, "changeit")
		if got := iterationsIn(store); err != nil || got < 2*1234 || got > 3*1234 {
			t.Errorf("%s: got %d and the error %v, want those of the MAC and the content", name, got, err)
		}
	}
}
