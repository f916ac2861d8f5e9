# Turns the output of --help into the start of a manual page. Takes name, section, version and date.

function roff(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	gsub(/'/, "\\(aq", text)
	gsub(/~/, "\\(ti", text)
	return "\\&" text
}

BEGIN { FS = "  +" }

NR == 1 { usage = substr($0, length("Usage: ") + 1) }

NR == 3 {
	printf ".TH %s %s %s \"%s\"\n.nh\n.ad l\n", toupper(name), section, date, version
	printf ".SH NAME\n%s \\- %s\n", name, tolower(substr($0, 1, 1)) substr($0, 2, length($0) - 2)
	printf ".SH SYNOPSIS\n%s\n.SH DESCRIPTION\n%s\n", roff(usage), roff($0)
}

NR <= 3 || !NF { next }

/^[A-Z][a-z]*:$/ {
	print ".SH " toupper(substr($0, 1, length($0) - 1))
	next
}

/^  / {
	printf ".TP\n\\fB%s\\fR\n%s\n", roff($2), roff($3)
	next
}

{ print ".PP\n" roff($0) }
