package main

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/trestle-mq/trestle/internal/cli/display"
	"github.com/trestle-mq/trestle/internal/cli/userfile"
)

// timePerPassword is added to the timeout for each chosen password, because the gateway hashes those slowly on purpose.
const timePerPassword = 5 * time.Second

var storedUsers = source{route: "users", field: "name"}

type user struct {
	Name, Login string
	Roles       []string
	Changed     int64
	Sessions    int
	Shadowed    bool
}

func usersCommand() *cobra.Command {
	var (
		search, role string
		configured   bool
	)
	list := listing[user]{
		route: "users", headings: "NAME ROLES LOGIN SESSIONS CHANGED",
		empty: "There are no stored users. Add one with 'trestle users add', or list those of the configuration with --configured.",
		rows: func(t *display.Table, u user) {
			t.Row(u.Name, strings.Join(u.Roles, ","), either(u.Shadowed, "none: the configuration has this name", u.Login), u.Sessions, formatTime(u.Changed))
		},
	}
	cmd := apiCommand(&cobra.Command{
		Use:   "users",
		Short: "List, add, change and delete stored users",
		Example: `  trestle users
  trestle users --role sensor --search pump`,
	}, func(o *operator, _ []string) error {
		list.query = url.Values{"search": {search}, "role": {role}, "source": {either(configured, "file", "store")}}
		if configured || role != "" {
			list.empty = "Nothing matches."
		}
		return list.print(o)
	})
	cmd.Flags().StringVar(&search, "search", "", "list only users whose name contains this `TEXT`")
	cmd.Flags().StringVar(&role, "role", "", "list only users who have this `ROLE`")
	cmd.Flags().BoolVar(&configured, "configured", false, "list the users of the configuration file instead")
	cmd.Flags().IntVar(&list.limit, "limit", 0, "list at most `N` users (default all)")
	cmd.AddCommand(usersAddCommand(), usersChangeCommand(), usersImportCommand(), usersDeleteCommand())
	return cmd
}

// userFlags say what the users that are named on the command line get.
type userFlags struct {
	roles                    []string
	askPassword, certificate bool
}

func (f *userFlags) add(cmd *cobra.Command) {
	cmd.Args = arguments(1, math.MaxInt)
	cmd.Flags().StringArrayVar(&f.roles, "role", nil, "give the users this `ROLE`; may be repeated")
	cmd.Flags().BoolVar(&f.askPassword, "ask-password", false, "prompt for a password, or read it from standard input")
	cmd.Flags().BoolVar(&f.certificate, "certificate", false, "give no password; a user logs in with a client certificate that has its name")
	cmd.MarkFlagsMutuallyExclusive("ask-password", "certificate")
}

func (f *userFlags) users(cmd *cobra.Command, names []string, keepPassword bool) ([]userfile.User, error) {
	var password []byte
	if f.askPassword {
		var err error
		password, err = readNewPassword(cmd)
		if err != nil {
			return nil, err
		}
		if !utf8.Valid(password) {
			return nil, errors.New("the password is not UTF-8; hash it with 'trestle passwd', and import the hash")
		}
	}
	users := make([]userfile.User, len(names))
	for i, name := range names {
		users[i] = userfile.User{Name: name, Password: string(password), KeepPassword: keepPassword, Certificate: f.certificate, Roles: f.roles}
	}
	return users, nil
}

func usersAddCommand() *cobra.Command {
	var flags userFlags
	cmd := apiCommand(&cobra.Command{
		Use:   "add NAME...",
		Short: "Add stored users",
		Long: "Add users. Each gets a long random password, which is shown only once. If any name is taken,\n" +
			"no user is added.",
		Example: `  trestle users add pump-7 pump-8 --role sensor
  trestle users add alice --role operator --ask-password
  trestle users add meter-1 --role sensor --certificate`,
	}, func(o *operator, names []string) error {
		users, err := flags.users(o.cmd, names, false)
		if err != nil {
			return err
		}
		return putUsers(o, usersRequest{Items: users, OnlyNew: true}, passwordTable)
	})
	flags.add(cmd)
	return cmd
}

func usersChangeCommand() *cobra.Command {
	var (
		flags             userFlags
		generate, noRoles bool
	)
	cmd := repeatArgument(apiCommand(&cobra.Command{
		Use:   "change NAME...",
		Short: "Change the roles or passwords of stored users",
		Long: "Change what the flags name, and keep the rest. The roles that you give replace the old ones, and\n" +
			"apply at once. A new password does not close the connections that used the old one.",
		Example: `  trestle users change pump-7 --role sensor --role actuator
  trestle users change pump-7 --generate`,
	}, func(o *operator, names []string) error {
		keepPassword := !generate && !flags.askPassword && !flags.certificate
		if noRoles {
			flags.roles = []string{}
		}
		if keepPassword && flags.roles == nil {
			return errors.New("say what to change, with --role, --no-roles, --generate, --ask-password or --certificate")
		}
		users, err := flags.users(o.cmd, names, keepPassword)
		if err != nil {
			return err
		}
		return putUsers(o, usersRequest{Items: users, OnlyExisting: true}, passwordTable)
	}, storedUsers))
	flags.add(cmd)
	cmd.Flags().BoolVar(&generate, "generate", false, "give each user a new random password, and show it once")
	cmd.Flags().BoolVar(&noRoles, "no-roles", false, "take all roles away")
	cmd.MarkFlagsMutuallyExclusive("generate", "ask-password", "certificate")
	cmd.MarkFlagsMutuallyExclusive("role", "no-roles")
	return cmd
}

func usersImportCommand() *cobra.Command {
	var (
		roles   []string
		replace bool
	)
	cmd := apiCommand(&cobra.Command{
		Use:   "import FILE",
		Short: "Add the users of a Mosquitto password file, a CSV file or a JSON file",
		Long: "Add all the users of a file, or none if any has an error. FILE is - for standard input.\n" +
			"A CSV file starts with a header that has name, and any of password, password_hash, roles and\n" +
			"certificate. A user with no password gets a random one, which is printed once, as CSV.",
		Example: `  trestle users import /etc/mosquitto/passwd --role sensor
  trestle users import devices.csv > passwords.csv`,
		Args: arguments(1, 1),
	}, func(o *operator, args []string) error {
		users, err := readUsers(o.cmd, args[0], userfile.Read)
		if err != nil {
			return err
		}
		for i := range users {
			users[i].Roles = append(users[i].Roles, roles...)
		}
		err = putUsers(o, usersRequest{Items: users, OnlyNew: !replace}, passwordCSV)
		return withLines(err, args[0], users)
	})
	cmd.Flags().StringArrayVar(&roles, "role", nil, "give every user this `ROLE`, besides those in the file; may be repeated")
	cmd.Flags().BoolVar(&replace, "replace", false, "also change the users who exist already, including their passwords")
	return cmd
}

func fileLabel(file string) string { return either(file == "-", "standard input", file) }

func readUsers(cmd *cobra.Command, file string, parse func([]byte) ([]userfile.User, error)) ([]userfile.User, error) {
	content, err := interruptible(cmd, func() ([]byte, error) {
		if file == "-" {
			return io.ReadAll(cmd.InOrStdin())
		}
		return os.ReadFile(file)
	})
	if err != nil {
		return nil, err
	}
	users, err := parse(content)
	if err != nil {
		return nil, fmt.Errorf("nothing was changed: %s: %w", fileLabel(file), err)
	}
	return users, nil
}

// itemNumbers matches the places where the gateway's error refers to an item of the request.
var itemNumbers = regexp.MustCompile(`(^nothing was changed:|, is also) item (\d+)`)

// withLines rewrites the gateway's error so that it names the lines of a file instead of the items of the request.
func withLines(err error, file string, users []userfile.User) error {
	if err == nil || !itemNumbers.MatchString(err.Error()) {
		return err
	}
	text := itemNumbers.ReplaceAllStringFunc(err.Error(), func(match string) string {
		before, digits, _ := strings.Cut(match, " item ")
		item, _ := strconv.Atoi(digits)
		if item < 1 || item > len(users) {
			return match
		}
		return fmt.Sprintf("%s line %d of %s", before, users[item-1].Line, fileLabel(file))
	})
	return errors.New(strings.Replace(text, "or change that user", "or add --replace", 1))
}

type usersRequest struct {
	Items        []userfile.User `json:"items"`
	OnlyNew      bool            `json:"only_new,omitempty"`
	OnlyExisting bool            `json:"only_existing,omitempty"`
}

type userResult struct {
	Name, Password string
	Created        bool
}

// putUsers sends a request. Standard output gets only the generated passwords, so that it can be saved as it is.
func putUsers(o *operator, request usersRequest, printPasswords func(io.Writer, []userResult) error) error {
	for _, u := range request.Items {
		if u.Password != "" && o.Timeout != 0 {
			o.Timeout += timePerPassword
		}
	}
	return change(o, "users", request, "users", func(done struct{ Items []userResult }) error {
		added := 0
		for _, result := range done.Items {
			if result.Created {
				added++
			}
		}
		if added > 0 {
			o.note("Added %s.", counted(added, "user"))
		}
		if added < len(done.Items) {
			o.note("Changed %s.", counted(len(done.Items)-added, "user"))
		}
		generated := slices.DeleteFunc(done.Items, func(result userResult) bool { return result.Password == "" })
		if len(generated) == 0 {
			return nil
		}
		if err := printPasswords(o.cmd.OutOrStdout(), generated); err != nil {
			return fmt.Errorf("the users are stored, but their passwords could not be printed: %w; make new ones with 'trestle users change --generate'", err)
		}
		o.note("Save the generated %s now. The gateway keeps only hashes.", either(len(generated) == 1, "password", "passwords"))
		return nil
	})
}

func passwordTable(out io.Writer, results []userResult) error {
	table := display.NewTable(out, "NAME", "PASSWORD")
	for _, result := range results {
		table.Row(result.Name, result.Password)
	}
	return table.Flush()
}

func passwordCSV(out io.Writer, results []userResult) error {
	rows := [][]string{{"name", "password"}}
	for _, result := range results {
		rows = append(rows, []string{result.Name, result.Password})
	}
	return csv.NewWriter(out).WriteAll(rows)
}

func counted(count int, noun string) string {
	return fmt.Sprint(count, " ", noun, either(count == 1, "", "s"))
}

type usersDeleted struct {
	Count           int
	SessionsDeleted int `json:"sessions_deleted"`
	SessionsLeft    int `json:"sessions_left"`
}

func usersDeleteCommand() *cobra.Command {
	var (
		file           string
		deleteSessions bool
	)
	cmd := repeatArgument(apiCommand(&cobra.Command{
		Use:   "delete NAME...",
		Short: "Delete stored users, and close their connections",
		Long: "Delete all the users, or none if any is unknown. If they have sessions or durable subscriptions,\n" +
			"the command asks on a terminal whether to delete those too. Otherwise it keeps them, unless you\n" +
			"give --delete-sessions.",
		Example: `  trestle users delete pump-7
  trestle users delete --file revoked.txt --delete-sessions`,
	}, func(o *operator, names []string) (err error) {
		if o.cmd.Flags().Changed("file") {
			users, err := readUsers(o.cmd, file, userfile.ReadNames)
			if err != nil {
				return err
			}
			for _, u := range users {
				names = append(names, u.Name)
			}
		}
		if len(names) == 0 {
			return errors.New("name the users to delete, or give --file FILE")
		}
		if !o.cmd.Flags().Changed("delete-sessions") && display.IsTerminal(o.cmd.InOrStdin()) {
			deleteSessions, err = askAboutSessions(o, names)
			if err != nil {
				return err
			}
		}
		request := map[string]any{"names": names, "delete_sessions": deleteSessions}
		return change(o, "users/delete", request, "users", func(done usersDeleted) error { return done.describe(o) })
	}, storedUsers))
	cmd.Flags().StringVar(&file, "file", "", "also delete the users in this `FILE`, which has a name on each line or a format of import; - is standard input")
	cmd.Flags().BoolVar(&deleteSessions, "delete-sessions", false, "also delete the users' sessions and durable subscriptions, with their messages")
	return cmd
}

// askAboutSessions reports whether the users have sessions that the person at the terminal wants deleted.
func askAboutSessions(o *operator, names []string) (bool, error) {
	query := url.Values{}
	if len(names) == 1 {
		query.Set("search", names[0])
	}
	sorted, sessions := slices.Sorted(slices.Values(names)), 0
	_, err := o.List(o.cmd.Context(), "users", query, 0, func(raw json.RawMessage) error {
		var u user
		err := json.Unmarshal(raw, &u)
		if _, ok := slices.BinarySearch(sorted, u.Name); ok && !u.Shadowed {
			sessions += u.Sessions
		}
		return err
	})
	if err != nil || sessions == 0 {
		return false, err
	}
	return askYesOrNo(o.cmd, fmt.Sprintf("Also delete their %s, with any waiting messages?", counted(sessions, "session")))
}

func (d usersDeleted) describe(o *operator) error {
	text := "Deleted " + counted(d.Count, "user")
	if d.SessionsDeleted > 0 {
		text += " and " + counted(d.SessionsDeleted, "session")
	}
	if d.SessionsLeft > 0 {
		return o.say("%s. %s of theirs %s left; see 'trestle sessions'.", text, counted(d.SessionsLeft, "session"), either(d.SessionsLeft == 1, "is", "are"))
	}
	return o.say("%s.", text)
}
