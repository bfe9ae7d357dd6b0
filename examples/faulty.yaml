# One of each mistake that `weir lint` finds. phishing.yaml is the same idea done right.
name: Every mistake at once
trigger:
    name: Phishing detection
    type: Signal
    next: [MarkSeen]
actions:
    MarkSeen:
        default_name: Set Deduplicate Entry Metadata
        next: [ClaimCampaign]
        properties:
            key: campaign
            metadata: seen
    ClaimCampaign:
        default_name: Deduplicate
        next: [ClaimForADay, ShareCase, AwaitCase]
        properties:
            key: campaign
            period: 3600
    ClaimForADay:
        default_name: Deduplicate
        properties:
            key: ${data['ClaimCampaign.key']}
            period: 86400
    ShareCase:
        default_name: Set Deduplicate Entry Metadata
        properties:
            key: campaing
            metadata: CS-4711
    AwaitCase:
        default_name: Wait for Deduplicate Entry Metadata
        next: [Pace]
        properties:
            key: campaign
    Pace:
        default_name: Rate Limit
        next: [Comment]
        properties:
            key: case-api
            limit: 10
            max_wait: 1m
    Comment:
        default_name: Add Comment to Case
        next: [PaceAgain, LookUpSender]
    PaceAgain:
        default_name: Rate Limit
        properties:
            key: case-api
            limit: 20
            max_wait: 1m
    LookUpSender:
        default_name: View Deduplicate Entry
        properties:
            key: it-desk@sso-renewal.example
            scope: workflow
