package parsers_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"
	"github.com/jackc/pgx/v5/pgconn"
	amqp "github.com/rabbitmq/amqp091-go"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/render"
)

type dialer = func(ctx context.Context, network, address string) (net.Conn, error)

func dialAMQP(ctx context.Context, uri string, dial dialer) error {
	_, err := amqp.DialConfig(uri, amqp.Config{Dial: func(network, address string) (net.Conn, error) { return dial(ctx, network, address) }})
	return err
}

func dialRedis(ctx context.Context, uri string, dial dialer) error {
	_, err := redis.DialURLContext(ctx, uri, redis.DialContextFunc(dial))
	return err
}

func dialHTTP(ctx context.Context, uri string, dial dialer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, uri, http.NoBody)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: dial}).RoundTrip(request)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// The clients get a dialer that notes the address and connects to nothing.
func TestClientsDialOneOfTheHostsOrTheListIsRefused(t *testing.T) {
	for scheme, connect := range map[string]func(context.Context, string, dialer) error{
		"amqp": dialAMQP, "amqps": dialAMQP, "redis": dialRedis, "rediss": dialRedis, "valkey": dialRedis, "valkeys": dialRedis, "http": dialHTTP, "https": dialHTTP,
	} {
		for _, hosts := range [][]string{{"a.test:1"}, {"[2001:db8::1]:1"}, {"a.test:1", "b.test:2"}} {
			uri, err := render.URI(render.Connection{Scheme: scheme, Hosts: hosts})
			if err != nil {
				if len(hosts) == 1 {
					t.Error(err)
				}
				continue
			}
			var dialled string
			err = connect(t.Context(), string(uri), func(_ context.Context, _, address string) (net.Conn, error) {
				dialled = address
				return nil, errors.New("not connecting")
			})
			if !slices.Contains(hosts, dialled) {
				t.Errorf("%s makes the client dial %q: %v", uri, dialled, err)
			}
		}
	}
}

func TestAMQPsDriverReadsEachPartBack(t *testing.T) {
	text := genText.Filter(func(s string) bool { return s != "" && !strings.Contains(s, "\x00") })
	rapid.Check(t, func(t *rapid.T) {
		file := text.Draw(t, "certfile")
		c := render.Connection{
			Scheme: "amqps", Host: rapid.SampledFrom([]string{"mq", "2001:db8::1", "/run/mq"}).Draw(t, "host"),
			User: text.Draw(t, "user"), Password: text.Draw(t, "password"), Database: text.Draw(t, "virtual host"),
			Params: []render.Setting{{Key: "certfile", Value: file}},
		}
		uri, err := render.URI(c)
		if err != nil && c.Host == "/run/mq" {
			return
		}
		got, parseErr := amqp.ParseURI(string(uri))
		if err := errors.Join(err, parseErr); err != nil {
			t.Fatalf("%s: %v", uri, err)
		}
		if !slices.Equal([]string{got.Host, got.Username, got.Password, got.Vhost, got.CertFile}, []string{c.Host, c.User, c.Password, c.Database, file}) {
			t.Fatalf("%s is read as %#v", uri, got)
		}
	})
}

func TestPgxReadsSocketsAndListsInParametersBack(t *testing.T) {
	const path, options = `"$user",a b`, "-c a=b,c:d -c e=f&g+h"
	for _, hosts := range [][]string{{"/run/my pg"}, {"a", "/run/pg"}, {"::1", "::2"}, {"a", "::1"}, {"fe80::1%eth0"}} {
		for _, port := range []int32{0, 6432} {
			t.Run(fmt.Sprint(hosts, port), func(t *testing.T) {
				uri, err := render.URI(render.Connection{Scheme: "postgresql", Hosts: hosts, Port: port, Params: []render.Setting{
					{Key: "sslmode", Value: "disable"}, {Key: "search_path", Value: path}, {Key: "options", Value: options},
				}})
				must(t, err)
				config, err := pgconn.ParseConfig(string(uri))
				must(t, err)
				got := []string{config.Host}
				for _, next := range config.Fallbacks {
					got = append(got, next.Host)
				}
				if !slices.Equal(got, hosts) || config.RuntimeParams["search_path"] != path || config.RuntimeParams["options"] != options {
					t.Errorf("%s is read as %q with %q", uri, got, config.RuntimeParams)
				}
			})
		}
	}
}
