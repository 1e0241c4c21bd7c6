package postgres

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/interlock/interlock/internal/driver"
	"github.com/interlock/interlock/internal/sqlstore"
)

// tidiedParams may be typed in any case and with spaces around them. Others go to pgx as they are.
var tidiedParams = []string{
	"poll", "sslmode", "sslrootcert", "sslcert", "sslkey", "sslpassword", "sslsni", "sslnegotiation", "channel_binding",
	"connect_timeout", "application_name", "search_path", "pool_max_conns",
}

var (
	keywords = regexp.MustCompile(`^[a-z_]+\s*=`)
	// pgxParam matches the parameters of pgx, and the server's settings, which it passes
	// on. Nearly all have an underscore, and any other word is a slip.
	pgxParam = regexp.MustCompile(`^(\w+[_.][\w.]+|host|port|user|password|passfile|dbname|database|service|servicefile|options|` +
		`krbsrvname|krbspn|(?i:timezone|datestyle|intervalstyle|role|jit|geqo|xmloption|xmlbinary))=`)
)

func init() {
	for _, name := range []string{"postgres", "postgresql"} {
		driver.Register(driver.Scheme{
			Name: name, Params: tidiedParams, Open: openURL,
			ClientTakes: pgxParam.MatchString,
			IsDSN:       keywords.MatchString,
			OpenDSN:     func(text string) (driver.Store, error) { return open(text, driver.Accept{}) },
		})
	}
}

// openURL writes loc anew for pgx, which completes it from the PG* variables and .pgpass.
func openURL(loc driver.Location) (driver.Store, error) {
	var hosts []string
	for host := range strings.SplitSeq(loc.Hosts[0], ",") {
		host = strings.Join(strings.Fields(host), "")
		if socket := strings.HasPrefix(strings.ToUpper(host), "%2F"); !socket && host != "" {
			// pgx would quote a malformed one, which may be a piece of the password.
			clean, err := driver.CleanHosts([]string{strings.TrimPrefix(host, ":")}, 1)
			if err != nil {
				return nil, err
			}
			if host = strings.ToLower(host); strings.Count(host, ":") > 1 && host[0] != '[' {
				host = strings.TrimSuffix(clean[0], ":1")
			}
		}
		if host != "" && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	params := url.Values{}
	for key, value := range loc.Params {
		params.Set(key, value)
	}
	for key, value := range map[string]string{"sslmode": strings.ToLower(loc.Params["sslmode"]), "user": loc.User, "password": loc.Password} {
		if value != "" {
			params.Set(key, value)
		}
	}
	pairs := loc.ClientParams
	if len(params) > 0 { // PostgreSQL's URLs do not read "+" as a space
		pairs = slices.Insert(pairs, 0, strings.ReplaceAll(params.Encode(), "+", "%20"))
	}
	path := url.URL{Path: "/" + strings.TrimPrefix(loc.Path, "/"), RawQuery: strings.Join(pairs, "&")}
	return open("postgres://"+strings.Join(hosts, ",")+path.String(), loc.Accept)
}

func open(text string, accept driver.Accept) (driver.Store, error) {
	d, err := newDatabase(text, accept)
	if err != nil {
		return nil, err
	}
	return sqlstore.New(d), nil
}

func newDatabase(text string, accept driver.Accept) (*database, error) {
	d := &database{accept: accept, reread: func() (*pgxpool.Config, error) { return pgxpool.ParseConfig(text) }}
	config, err := d.reread()
	if err != nil {
		if parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
			parseErr.ConnString = "postgres" // it has the passwords
		}
		return nil, fmt.Errorf("%w: store URL: %s", driver.ErrInvalid, err.Error())
	}
	conn := config.ConnConfig
	settings := conn.RuntimeParams
	switch poll, err := (driver.Location{Params: settings}).Flag("poll", false); {
	case err != nil:
		return nil, err
	case poll:
		d.wakeup = byPolling
	case settings["poll"] != "":
		d.wakeup = byListening
	}
	if risks, set := settings["accept"]; set { // among keywords
		if _, d.accept, err = driver.CutAccept("?accept=" + risks); err != nil {
			return nil, err
		}
	}
	d.config, d.searchPath = config, settings["search_path"]
	for _, ours := range []string{"poll", "accept", "search_path"} {
		delete(settings, ours)
	}
	if settings["application_name"] == "" {
		settings["application_name"] = "interlock"
	}
	if d.rationed = !strings.Contains(text, "pool_max_conns"); d.rationed {
		config.MaxConns = sqlstore.PoolSize
	}
	conn.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite // even of one host
	config.MaxConnIdleTime = sqlstore.IdleTime
	// A ping would double the cost of a lock after a quiet second. The link
	// resets the pool when it finds a connection broken.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	d.settleLocation(conn)
	return d, nil
}
