package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/gomodule/redigo/redis"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
)

const (
	appUser      = "app"
	operatorUser = "operator"
	timeout      = 10 * time.Second
)

// Valkey implements Server for Valkey, and for Redis 7 or later.
type Valkey struct {
	// Address, if set, is dialled in place of each Database's Service.
	Address string
}

func renderConf(context.Context, policy.Data) ([]byte, error) {
	return render.Redis([]render.Setting{
		{Key: "port", Value: 0},
		{Key: "tls-port", Value: port},
		{Key: "tls-cert-file", Value: tlsDir + "/" + pki.TLSCert},
		{Key: "tls-key-file", Value: tlsDir + "/" + pki.TLSKey},
		{Key: "tls-ca-cert-file", Value: tlsDir + "/" + pki.CACert},
		{Key: "aclfile", Value: confDir + "/" + aclFile},
		{Key: "save", Value: ""},
	})
}

func renderACL(operator []byte, app [][]byte) ([]byte, error) {
	return render.RedisACL([]render.Setting{
		{Key: "default", Value: []string{"off"}},
		{Key: operatorUser, Value: append(onlyPasswords(operator), "on", "+acl|setuser", "+config|get", "+config|set")},
		{Key: appUser, Value: append(onlyPasswords(app...), "on", "~*", "&*", "+@all", "-@admin")},
	})
}

// onlyPasswords returns ACL rules that accept exactly these passwords. It sorts them, so that
// the rules do not change when a rotation makes the new password the current one.
func onlyPasswords(passwords ...[]byte) []string {
	rules := []string{"resetpass"}
	for _, password := range slices.SortedFunc(slices.Values(passwords), bytes.Compare) {
		rules = append(rules, ">"+string(password))
	}
	return rules
}

// SetPasswords replaces the list with a single command, so no login can fail between removing
// the old list and adding the new one.
func (v *Valkey) SetPasswords(ctx context.Context, login Login, passwords [][]byte) error {
	_, err := v.session(ctx, login, func(conn redis.Conn, _ []byte) error {
		_, err := conn.Do("ACL", redis.Args{"SETUSER", appUser}.AddFlat(onlyPasswords(passwords...))...)
		if errors.As(err, new(redis.Error)) { // Drop the server's error, which quotes the rejected rule.
			return errors.New("it refused ACL SETUSER")
		}
		return err
	})
	return err
}

// LoadCertificate sets one TLS option to its current value, which makes the server reload all
// its TLS files.
func (v *Valkey) LoadCertificate(ctx context.Context, login Login, cert []byte) (bool, error) {
	leaf, _ := pem.Decode(cert)
	if leaf == nil {
		return false, errors.New("the server's certificate is not PEM")
	}
	presented, err := v.session(ctx, login, func(conn redis.Conn, presented []byte) error {
		if bytes.Equal(presented, leaf.Bytes) {
			return nil
		}
		options, err := redis.StringMap(conn.Do("CONFIG", "GET", "tls-cert-file"))
		if err == nil {
			_, err = conn.Do("CONFIG", "SET", "tls-cert-file", options["tls-cert-file"])
		}
		return err
	})
	if err == nil && !bytes.Equal(presented, leaf.Bytes) {
		presented, err = v.session(ctx, login, func(redis.Conn, []byte) error { return nil })
	}
	return err == nil && bytes.Equal(presented, leaf.Bytes), err
}

// session logs in and calls use. It returns the certificate that the server presented, as DER.
func (v *Valkey) session(ctx context.Context, login Login, use func(conn redis.Conn, presented []byte) error) (presented []byte, err error) {
	pair, err := tls.X509KeyPair(login.Data[pki.TLSCert], login.Data[pki.TLSKey])
	if err != nil {
		return nil, errors.New("the clients' certificate does not fit its key")
	}
	hosts := login.Database.hosts()
	config := &tls.Config{ServerName: hosts[len(hosts)-1], Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(login.Data[pki.CACert])
	config.VerifyConnection = func(state tls.ConnectionState) error { // runs after the normal verification
		presented = state.PeerCertificates[0].Raw
		return nil
	}
	conn, err := redis.DialContext(ctx, "tcp", cmp.Or(v.Address, net.JoinHostPort(config.ServerName, strconv.Itoa(port))),
		redis.DialUseTLS(true), redis.DialTLSConfig(config), redis.DialUsername(operatorUser), redis.DialPassword(string(login.Data[operatorPassword])),
		redis.DialConnectTimeout(timeout), redis.DialReadTimeout(timeout), redis.DialWriteTimeout(timeout))
	if err == nil {
		defer conn.Close()
		err = use(conn, presented)
	}
	if err != nil {
		return nil, fmt.Errorf("the server: %w", err)
	}
	return presented, nil
}
