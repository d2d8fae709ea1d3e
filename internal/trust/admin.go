package trust

// Admin is the user whose certificate commands take by default, and the operator if the file names none.
const Admin = "admin"
