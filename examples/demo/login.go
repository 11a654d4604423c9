package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/gomodule/redigo/redis"
)

// credentials are what a client of the database has.
type credentials struct {
	password string
	files    map[string][]byte // of its TLS Secret
}

// logIn opens a new connection, so each call is a handshake and a login.
func (c credentials) logIn(address string) error {
	pair, err := tls.X509KeyPair(c.files["tls.crt"], c.files["tls.key"])
	if err != nil {
		return err
	}
	config := &tls.Config{ServerName: "orders", RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(c.files["ca.crt"])
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	conn, err := redis.Dial("tcp", address, redis.DialUseTLS(true), redis.DialTLSConfig(config), redis.DialUsername("app"), redis.DialPassword(c.password),
		redis.DialConnectTimeout(timeout), redis.DialTLSHandshakeTimeout(timeout), redis.DialReadTimeout(timeout))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Do("PING")
	return err
}

func isWrongPassword(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply) && strings.HasPrefix(string(reply), "WRONGPASS")
}

// A tally counts logins.
type tally struct {
	mu sync.Mutex
	counts
}

type counts struct {
	logins, refused, unconnected int
	firstFailure                 error
}

func (c counts) cause() string {
	if c.firstFailure == nil {
		return ""
	}
	return fmt.Sprintf(" (%d were refused, %d did not connect; first: %v)", c.refused, c.unconnected, c.firstFailure)
}

func (t *tally) count(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.logins++
	if isWrongPassword(err) {
		t.refused++
	} else if err != nil {
		t.unconnected++
	}
	if t.firstFailure == nil {
		t.firstFailure = err
	}
}

func (t *tally) peek() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts
}

// take returns the counts, and starts again.
func (t *tally) take() counts {
	t.mu.Lock()
	defer t.mu.Unlock()
	taken := t.counts
	t.counts = counts{}
	return taken
}

// signs reports whether a certificate verifies against one of the CAs. Both are PEM.
func signs(cas, cert []byte) bool {
	block, _ := pem.Decode(cert)
	if block == nil {
		return false
	}
	opts := x509.VerifyOptions{Roots: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}
	opts.Roots.AppendCertsFromPEM(cas)
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err == nil {
		_, err = leaf.Verify(opts)
	}
	return err == nil
}
