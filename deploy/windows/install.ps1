#Requires -RunAsAdministrator
# Sets up the agent as a service, from the folder of trtfarm.exe, and asks for the token so that it
# stays out of the shell's history. The service runs as LocalService, so Python and TensorRT must
# be installed for all users.
#
# The script is not signed, so Windows' default policy lets it run only like this:
#
#   powershell -ExecutionPolicy Bypass -File .\install.ps1 https://farm.example.com --python "C:\Program Files\Python311\python.exe"
#
# To remove it: Stop-Service trtfarm-agent; sc.exe delete trtfarm-agent
param(
    [Parameter(Mandatory)] [string] $Url,
    [Parameter(ValueFromRemainingArguments)] [string[]] $Options
)

$secret = Read-Host -AsSecureString 'A token with the role agent'
$env:TRTFARM_TOKEN = [System.Net.NetworkCredential]::new('', $secret).Password
try {
    & "$PSScriptRoot\trtfarm.exe" agent install --url $Url @Options
} finally {
    Remove-Item Env:\TRTFARM_TOKEN
}
exit $LASTEXITCODE
