package deploy

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/holdfast/holdfast/internal/lab"
	"github.com/holdfast/holdfast/internal/properties"
	"github.com/holdfast/holdfast/internal/trust"
)

// clientFolder is where a secure folder has its ClientFiles.
const clientFolder = "clients"

// ClientFiles are what clients need of a secure deployment. Only their owner may read them.
type ClientFiles struct {
	// Password is User's.
	Password string
	// Java and Librdkafka are settings that log in as User. Admin is Java's for the operator.
	Java, Librdkafka, Admin string
}

// ClientFiles are there once a secure deployment has started.
func (d *Deployment) ClientFiles() ClientFiles {
	in := func(name string) string { return filepath.Join(d.Dir, clientFolder, name) }
	return ClientFiles{Password: in(lab.User + ".password"), Java: in("java.properties"), Librdkafka: in("kcat.conf"), Admin: in("admin.properties")}
}

// writeClientFiles follows the password, the certificates and the folder's place, any of which may have changed.
func (d *Deployment) writeClientFiles() error {
	certificate := d.operator.Identity().Certificate
	chain, chainErr := os.ReadFile(certificate)
	key, keyErr := os.ReadFile(trust.KeyFile(certificate))
	if err := errors.Join(chainErr, keyErr, os.MkdirAll(filepath.Join(d.Dir, clientFolder), 0o700)); err != nil {
		return err
	}
	files, password := d.ClientFiles(), string(d.login.Password)
	bootstrap := strings.Join(d.Entrances().Addresses(), ",")
	java := func(settings ...string) string {
		return settingsFile(properties.Line, append([]string{"bootstrap.servers", bootstrap, "ssl.truststore.type", "PEM", "ssl.truststore.location", d.Authority()}, settings...)...)
	}
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(password)
	return errors.Join(
		replaceSecret(files.Password, password+"\n"),
		replaceSecret(files.Java, java("security.protocol", "SASL_SSL", "sasl.mechanism", string(d.login.Mechanism),
			"sasl.jaas.config", fmt.Sprintf(`org.apache.kafka.common.security.scram.ScramLoginModule required username="%s" password="%s";`, lab.User, quoted))),
		replaceSecret(files.Admin, java("security.protocol", "SSL",
			"ssl.keystore.type", "PEM", "ssl.keystore.certificate.chain", string(chain), "ssl.keystore.key", string(key))),
		// This format has no escapes, which is why a secure folder's path may hold no line break.
		replaceSecret(files.Librdkafka, settingsFile(func(key, value string) string { return key + "=" + value + "\n" },
			"bootstrap.servers", bootstrap, "ssl.ca.location", d.Authority(), "security.protocol", "SASL_SSL",
			"sasl.mechanism", string(d.login.Mechanism), "sasl.username", lab.User, "sasl.password", password)),
	)
}

// settingsFile takes keys and values in turn.
func settingsFile(line func(key, value string) string, settings ...string) string {
	text := "# Each `holdfast up` writes this anew. It holds a secret.\n"
	for i := 0; i < len(settings); i += 2 {
		text += line(settings[i], settings[i+1])
	}
	return text
}

// replaceSecret never lets another user see the text, nor a reader see half of it.
func replaceSecret(path, text string) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	return errors.Join(err, removeFile(file.Name()))
}
